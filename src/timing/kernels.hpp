#pragma once

#include <cstddef>
#include <cstdint>

#include <cuda_runtime_api.h>

#include "streamlap/units.hpp"

// The timers' device code.
namespace streamlap {

// In pinned memory, where the host sets the first and the kernel the second.
struct GateFlags {
  unsigned opened;
  unsigned timed_out;
};

void hold_until_opened(GateFlags* flags, Microseconds timeout, cudaStream_t stream);

// Writes the step by which the clock that `spin` watches advances. `tick_ns` is pinned.
void read_clock_tick(std::uint64_t* tick_ns, cudaStream_t stream);

// Pulls `bytes` of zeros through the L2 cache.
void read_zeros(void* zeros, std::size_t bytes, cudaStream_t stream);

}  // namespace streamlap
