#pragma once

#include <cstdint>

#include "kernels/launch.cuh"

// The tuned filters move pixels in cells: the sixteen that one access takes.
namespace streamlap::kernels::box {

inline constexpr int cell = vector_bytes;

// The sixteen bytes from `offset` on, of two cells that lie side by side.
__device__ inline uint4 straddling(uint4 left, uint4 right, unsigned offset) {
  std::uint32_t words[] = {left.x, left.y, left.z, left.w, right.x, right.y, right.z, right.w};
  // By selection, since an index known only at run time would move the array to local memory.
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = (offset & 8U) != 0 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = (offset & 4U) != 0 ? words[i + 1] : words[i];
  const auto word = [&](int i) { return __funnelshift_r(words[i], words[i + 1], 8 * offset); };
  return {word(0), word(1), word(2), word(3)};
}

// One instruction adds four pixels to `sum`, each times its signed byte of `weights`.
__device__ inline void add_weighted(std::uint32_t& sum, std::uint32_t pixels,
                                    std::uint32_t weights) {
  asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sum) : "r"(pixels), "r"(weights));
}

}  // namespace streamlap::kernels::box
