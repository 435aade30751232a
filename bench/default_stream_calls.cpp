// This renames the runtime's functions, so no header with inline CUDA calls may be included here.
#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1

#include "bench/default_stream_calls.hpp"

namespace streamlap::bench {

DefaultStreamCalls per_thread_calls() { return {cudaMemset, cudaMemcpy, cudaStreamPerThread}; }

}  // namespace streamlap::bench
