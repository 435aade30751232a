#pragma once

#include <vector>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// A pinned plan on one device, as it was measured.
struct Observation {
  Plan plan;
  Microseconds kernel{};
  Microseconds time{};
};

// Adjusts the costs of calls, of a copy and of the round trip, so that the model explains the
// observations. A call costs more in a pipeline than in a loop of its own, so direct readings are
// only the start.
MachineProfile fit_costs(const MachineProfile& start, const std::vector<Observation>& observations);

}  // namespace streamlap
