#pragma once

#include <cuda_runtime_api.h>

#include "streamlap/plan/time.hpp"

namespace streamlap {

// One thread watches the GPU's clock for this long, which leaves the rest of the chip free.
void spin(Microseconds length, cudaStream_t stream);

inline void empty_kernel(cudaStream_t stream) { spin({}, stream); }

}  // namespace streamlap
