#pragma once

#include <cstdint>

#include <cuda_pipeline.h>

#include "kernels/launch.cuh"

// Asynchronous copies from global to shared memory (cp.async), and hints for the L2 cache. Before
// sm_80 the copies are synchronous.
namespace streamlap::kernels {

// The L2 eviction priority. Marking data `first` on its last read keeps what is still needed
// cached.
enum class Eviction : std::uint8_t { normal, first };

__device__ inline std::uint64_t eviction_policy([[maybe_unused]] Eviction eviction) {
  std::uint64_t policy = 0;  // NOLINT(*-const-correctness): the assembly writes it
#if __CUDA_ARCH__ >= 800
  if (eviction == Eviction::first) {
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  } else {
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(policy));
  }
#endif
  return policy;
}

// The mask changes no address. It keeps ptxas 13.0 from moving part of one to a uniform register,
// which in a copy with a policy gives an illegal instruction on sm_90.
__device__ inline unsigned cp_async_address(void* shared) {
  return shared_address(shared) & 0x7FFFFFFFU;
}

// Copies 4, 8 or 16 aligned bytes. Only copies of 16 can bypass L1.
template <int bytes = vector_bytes>
__device__ void cp_async(void* to, const void* from) {
  __pipeline_memcpy_async(to, from, bytes);
}
template <int bytes>
__device__ void cp_async(void* to, const void* from, [[maybe_unused]] std::uint64_t policy) {
#if __CUDA_ARCH__ >= 800
  const unsigned shared = cp_async_address(to);
  if constexpr (bytes == vector_bytes) {
    asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(shared),
                 "l"(from), "l"(policy)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global.L2::cache_hint [%0], [%1], %3, %2;" ::"r"(shared),
                 "l"(from), "l"(policy), "n"(bytes)
                 : "memory");
  }
#else
  __pipeline_memcpy_async(to, from, bytes);
#endif
}

__device__ inline void cp_async_commit() { __pipeline_commit(); }

// Waits for this thread's copies, except for its `pending` most recently committed groups.
template <int pending = 0>
__device__ void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
#endif
}

__device__ inline void prefetch_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

}  // namespace streamlap::kernels
