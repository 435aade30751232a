#pragma once

#include <cstddef>
#include <functional>
#include <stdexcept>
#include <vector>

#include "streamlap/detail/timing/intervals.hpp"

namespace streamlap {

// CUPTI is absent, or a profiler has it.
struct TracingUnavailable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What the GPUs did in each of `passes` calls of `work`, which waits for what it starts. One more
// call comes first and is not reported: it pays for attaching.
std::vector<Trace> trace_passes(std::size_t passes, const std::function<void()>& work);

}  // namespace streamlap
