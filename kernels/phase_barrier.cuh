#pragma once

#include "kernels/launch.cuh"

namespace streamlap::kernels {

// A barrier in shared memory, at which some threads arrive and others wait. Its phases alternate
// in parity from 0, so a waiter must never be a whole phase ahead of it or behind it.
class alignas(8) PhaseBarrier {
 public:
  // The block synchronises after this.
  __device__ void reset(unsigned arrivals) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address()), "r"(arrivals) : "memory");
#else
    arrived_ = 0;
    arrivals_ = arrivals;
#endif
  }

  __device__ void arrive() {
#if __CUDA_ARCH__ >= 800
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(address()) : "memory");
#else
    __threadfence_block();
    atomicAdd(&arrived_, 1);
#endif
  }

  // Returns at once. The phase cannot end before this thread's copies have landed.
  __device__ void arrive_after_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.mbarrier.arrive.shared.b64 [%0];" ::"r"(address()) : "memory");
#endif
    arrive();
  }

  // A whole warp calls this. If lanes could leave singly, the compiler would guard every later
  // shuffle against a split warp.
  __device__ void wait(unsigned parity) {
    while (in_any_lane(!has_ended(parity))) {
#if __CUDA_ARCH__ < 900
      __nanosleep(40);
#endif
    }
  }

 private:
  __device__ unsigned address() const { return shared_address(this); }

  __device__ bool has_ended(unsigned parity) {
    unsigned ended = 0;  // NOLINT(*-const-correctness): the assembly writes it
#if __CUDA_ARCH__ >= 900
    // This one sleeps until the phase ends, or for a while.
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
#elif __CUDA_ARCH__ >= 800
    asm volatile(
        "{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
        : "=r"(ended)
        : "r"(address()), "r"(parity)
        : "memory");
#else
    ended = ((atomicOr(&arrived_, 0) / arrivals_) ^ parity) & 1U;
    __threadfence_block();
#endif
    return ended != 0;
  }

  // From sm_80 on, these bytes are the hardware's.
  [[maybe_unused]] unsigned arrived_;
  [[maybe_unused]] unsigned arrivals_;
};

}  // namespace streamlap::kernels
