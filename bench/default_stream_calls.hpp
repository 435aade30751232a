#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

namespace streamlap::bench {

// Calls that use the default stream. Which stream that is, is decided when they are compiled.
struct DefaultStreamCalls {
  cudaError_t (*memset)(void*, int, std::size_t);
  cudaError_t (*memcpy)(void*, const void*, std::size_t, cudaMemcpyKind);
  cudaStream_t stream;
};

// As `nvcc --default-stream per-thread` builds them.
DefaultStreamCalls per_thread_calls();

}  // namespace streamlap::bench
