#pragma once

#include <chrono>
#include <cstdint>

#include <cuda/ptx>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

inline std::uint64_t whole_nanoseconds(Microseconds length) {
  return std::chrono::round<std::chrono::nanoseconds>(length).count();
}

// Unlike the cycle counter, it does not follow the GPU's clock speed.
__device__ inline std::uint64_t device_nanoseconds() { return cuda::ptx::get_sreg_globaltimer(); }

__device__ inline void spin_for(std::uint64_t nanoseconds) {
  if (nanoseconds == 0) return;
  const std::uint64_t start = device_nanoseconds();
  while (device_nanoseconds() - start < nanoseconds) {
  }
}

}  // namespace streamlap
