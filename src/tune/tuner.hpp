#pragma once

#include <cstddef>

#include "streamlap/detail/model/rules_of_thumb.hpp"
#include "streamlap/detail/tune/placement.hpp"
#include "streamlap/tune.hpp"

namespace streamlap {

struct TuneRequest {
  Placement placement;
  std::size_t threads = 1;  // that one plan may use
  std::size_t frames_in_flight = 1;
  std::size_t longest = 0;  // the items under which the choice is saved
};

// The choice that `tune` describes, made in the caller's arrays. Outputs in host memory are left
// overwritten, and all else as it was. `options.device_memory` has to be settled.
Choice choose_plan(const Workload& workload, const HostArrays& arrays, const TuneRequest& request,
                   const TuneOptions& options);

}  // namespace streamlap
