#include "kernels/launch.cuh"
#include "kernels/vector_sum/vector_sum.hpp"

namespace streamlap::kernels {
namespace {

constexpr int threads = 256;
constexpr int per_thread = 4;
constexpr std::size_t per_block = std::size_t{threads} * per_thread;
// Enough to fill the link. A full grid queues all its reads first, and its writes overlap none.
constexpr unsigned blocks_on_the_link = 24;

__device__ uint4 sum(uint4 a, uint4 b, Rounds rounds) {
  uint4 c{a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w};
#pragma unroll 16
  for (std::uint32_t round = 0; round < rounds.count; ++round) {
    c.x = (c.x * rounds.multiplier) + rounds.addend;
    c.y = (c.y * rounds.multiplier) + rounds.addend;
    c.z = (c.z * rounds.multiplier) + rounds.addend;
    c.w = (c.w * rounds.multiplier) + rounds.addend;
  }
  return c;
}

// A thread's four elements lie a block's width apart, so that loads coalesce at any alignment.
__device__ uint4 load_spread(const std::uint32_t* from, std::size_t first, std::size_t size) {
  const auto load = [&](std::size_t part) {
    const std::size_t index = first + (part * threads);
    return index < size ? from[index] : 0;
  };
  return {load(0), load(1), load(2), load(3)};
}

struct Operands {
  const std::uint32_t* a;
  const std::uint32_t* b;
  std::uint32_t* c;
  std::size_t size;
  bool aligned;
};

__device__ void sum_piece(const Operands& operands, std::size_t piece, Rounds rounds) {
  const auto& [a, b, c, size, aligned] = operands;
  if (aligned && (piece + 1) * per_block <= size) {
    const std::size_t index = (piece * threads) + threadIdx.x;
    reinterpret_cast<uint4*>(c)[index] = sum(reinterpret_cast<const uint4*>(a)[index],
                                             reinterpret_cast<const uint4*>(b)[index], rounds);
    return;
  }
  const std::size_t first = (piece * per_block) + threadIdx.x;
  const uint4 sums = sum(load_spread(a, first, size), load_spread(b, first, size), rounds);
  const std::uint32_t parts[] = {sums.x, sums.y, sums.z, sums.w};
#pragma unroll
  for (std::size_t part = 0; part < per_thread; ++part) {
    if (first + (part * threads) < size) c[first + (part * threads)] = parts[part];
  }
}

__global__ void __launch_bounds__(threads) sum_kernel(Operands operands, Rounds rounds) {
#pragma unroll 1
  for (std::size_t piece = blockIdx.x; piece * per_block < operands.size; piece += gridDim.x) {
    sum_piece(operands, piece, rounds);
  }
}

}  // namespace

void vector_sum(const SumArrays& arrays, const Rounds& rounds, cudaStream_t stream) {
  const auto& [a, b, c, mapped] = arrays;
  if (c.empty()) return;
  const bool aligned =
      vector_aligned(a.data()) && vector_aligned(b.data()) && vector_aligned(c.data());
  unsigned blocks = blocks_for(cuda::ceil_div(c.size(), per_block));
  if (mapped && rounds.count == 0) blocks = std::min(blocks, blocks_on_the_link);
  sum_kernel<<<blocks, threads, 0, stream>>>({a.data(), b.data(), c.data(), c.size(), aligned},
                                             rounds);
  check_launch("vector_sum");
}

}  // namespace streamlap::kernels
