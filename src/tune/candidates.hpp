#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/profile.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

// What decides which plans are worth a trial.
struct Situation {
  const Shape* shape = nullptr;
  const Places* places = nullptr;
  std::size_t items = 0;  // of a window
  PlanSpec limits;        // the devices, and the limits on memory
  std::size_t frames_in_flight = 1;
  Microseconds launch_cost{};
  bool may_map = false;
  bool may_register = false;
  // The results' last bits follow the division, so every plan has the same one.
  bool fixes_chunks = false;
  // A launch that ran out of memory on a larger chunk could not begin again.
  bool may_enlarge_chunks = true;
  const MachineProfile* profile = nullptr;  // without one, PCIe is measured briefly if need be
};

// `pinned`, or `pageable` if so much is that plans have to suit the staging ring.
Memory main_memory(const Shape& shape, const Places& places);

// The first is a good choice as it is, and the most promising come next. Some may not suit the
// shape.
std::vector<PlanSpec> candidate_specs(const Situation& situation);

// With the devices and the limits on memory of `limits`.
PlanSpec with_limits(PlanSpec spec, const PlanSpec& limits);

// The spec for a run that is `ratio` times as long as the one that it was made for.
PlanSpec scaled(PlanSpec spec, double ratio);

}  // namespace streamlap
