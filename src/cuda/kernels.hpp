#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

// One thread watches the GPU's clock for this long, which leaves the rest of the chip free.
void spin(Microseconds length, cudaStream_t stream);

inline void empty_kernel(cudaStream_t stream) { spin({}, stream); }

// A copy by a kernel, between any memory that it can address. Both ends are aligned to 16 bytes.
void kernel_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream);

}  // namespace streamlap
