#pragma once

#include <vector>

#include "streamlap/detail/tune/tuner.hpp"

namespace streamlap {

// The tuner's candidates, the most promising first. It may run the workload's kernel on copies of
// the inputs. `limits` gives the devices and the limits on memory.
std::vector<PlanSpec> specs_to_try(const Workload& workload, const HostArrays& arrays,
                                   const TuneRequest& request, const TuneOptions& options,
                                   const PlanSpec& limits);

}  // namespace streamlap
