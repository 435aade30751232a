#pragma once

#include <cuda_runtime_api.h>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap::kernels {

// Spins for `length`, then stores `value` in a counter in pinned memory, for the host to poll.
void spin_then_report(Microseconds length, unsigned* counter, unsigned value, cudaStream_t stream);

}  // namespace streamlap::kernels
