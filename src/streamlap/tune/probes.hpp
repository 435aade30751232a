#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

namespace streamlap {

// A copy by a kernel, between any memory that it can address. Both ends are aligned to 16 bytes.
void kernel_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream);

}  // namespace streamlap
