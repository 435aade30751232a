#pragma once

#include <cuda_runtime_api.h>

#include "streamlap/units.hpp"

namespace streamlap::kernels {

// Occupies every thread of every multiprocessor for `length`, in `waves` waves of blocks. Another
// kernel can start only between two waves.
void fill_gpu(Microseconds length, int waves, cudaStream_t stream);

}  // namespace streamlap::kernels
