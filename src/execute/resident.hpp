#pragma once

#include <cstddef>
#include <functional>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

using Enqueue = std::function<void()>;
using StreamTimer = std::function<Microseconds(cudaStream_t, const Enqueue&)>;

// The workload's kernels on data that is already on the current device: in one piece, or summed
// over pieces that fit `device_memory`. Nothing is downloaded, so the arrays stay as they are.
Microseconds resident_kernel_time(const Workload& workload, const HostArrays& arrays,
                                  std::size_t device_memory, const StreamTimer& timer);

}  // namespace streamlap
