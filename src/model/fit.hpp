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

// Adjusts the costs of calls, of copies, of a handoff and of the round trip, so that the model
// explains the observations. A call costs more in a pipeline than in a loop of its own, so direct
// readings are only the start.
MachineProfile fit_costs(const MachineProfile& start, const std::vector<Observation>& observations);

// In GB/s.
struct Rates {
  double h2d = 0;
  double d2h = 0;
};

// From the `overall` rates of two equal copies that began together. The slower one ended `alone`.
Rates rates_while_both_run(Rates overall, Rates alone);

}  // namespace streamlap
