#pragma once

#include <cstdint>

#include <cuda/ptx>
#include <cuda_pipeline.h>

#include "kernels/launch.cuh"

namespace streamlap::kernels {

// An mbarrier in shared memory: some threads arrive, and others wait for the phase to complete.
// Phases alternate in parity from 0, so a waiter must never be a whole phase ahead or behind.
// Before sm_80 it is emulated with atomics.
class MBarrier {
 public:
  // A block-wide barrier must follow.
  __device__ void init(unsigned arrivals) {
#if __CUDA_ARCH__ >= 800
    cuda::ptx::mbarrier_init(&state_, arrivals);
#else
    arrived_ = 0;
    arrivals_ = arrivals;
#endif
  }

  __device__ void arrive() {
#if __CUDA_ARCH__ >= 800
    cuda::ptx::mbarrier_arrive(&state_);
#else
    __threadfence_block();
    atomicAdd(&arrived_, 1);
#endif
  }

  // Does not wait, but the phase cannot complete before this thread's cp.async copies have.
  __device__ void arrive_after_copies() {
#if __CUDA_ARCH__ >= 800
    __pipeline_arrive_on(&state_);  // CUDA 12.8's cuda::ptx lacks cp.async.mbarrier.arrive
#endif
    arrive();
  }

  // All lanes of a warp call it and return together: otherwise the compiler would guard every later
  // shuffle against divergence.
  __device__ void wait(unsigned parity) {
    while (warp_any(!is_complete(parity))) {
#if __CUDA_ARCH__ < 900
      __nanosleep(40);
#endif
    }
  }

 private:
  __device__ bool is_complete(unsigned parity) {
#if __CUDA_ARCH__ >= 900
    // Suspends the thread until the phase completes, or for a while.
    return cuda::ptx::mbarrier_try_wait_parity(&state_, parity);
#elif __CUDA_ARCH__ >= 800
    return cuda::ptx::mbarrier_test_wait_parity(&state_, parity);
#else
    const unsigned complete = ((atomicOr(&arrived_, 0) / arrivals_) ^ parity) & 1U;
    __threadfence_block();
    return complete != 0;
#endif
  }

#if __CUDA_ARCH__ >= 800
  std::uint64_t state_;
#else
  alignas(std::uint64_t) unsigned arrived_;
  unsigned arrivals_;
#endif
};

}  // namespace streamlap::kernels
