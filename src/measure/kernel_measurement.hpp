#pragma once

#include <memory>

#include "streamlap/detail/measure/workbench.hpp"

namespace streamlap {

// The whole problem's launch on resident data, with a cold cache, between gated events.
std::unique_ptr<Measurement> measure_kernel(const std::shared_ptr<const ProblemSpec>& spec,
                                            Workbench& bench);

}  // namespace streamlap
