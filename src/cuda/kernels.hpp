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

struct Move {
  std::byte* to;
  const std::byte* from;
  std::size_t bytes;
};

struct Moves {
  static constexpr unsigned most = 8;
  Move parts[most];
  unsigned count = 0;
  double gbps = 0;      // 0 for full speed
  bool upload = false;  // only picks the kernel's name, by which a trace tells the direction
};

// Copies across the link with a few blocks, which go ahead of other kernels' waiting ones. The ends
// may have any alignment, and are fastest if they have the same.
void move_by_kernel(const Moves& moves, cudaStream_t stream);

}  // namespace streamlap
