#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

namespace streamlap::kernels {

__host__ __device__ inline float shade_of(float light, float gain) {
  return gain * light / (1 + (gain * light));
}

void tone_map(const float* light, float* shade, std::size_t pixels, float gain,
              cudaStream_t stream);

}  // namespace streamlap::kernels
