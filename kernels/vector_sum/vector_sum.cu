#include "kernels/launch.cuh"
#include "kernels/vector_sum/vector_sum.hpp"

namespace streamlap::kernels {
namespace {

constexpr std::size_t per_thread = 4;
constexpr std::size_t line_elements = 128 / sizeof(std::uint32_t);
constexpr unsigned usual_threads = 256;
// Two such blocks fill a multiprocessor only to two thirds, and DRAM does best with that many
// loads.
constexpr unsigned threads_on_dram = 704;
// Enough to fill the link. A full grid queues all its reads first, and its writes overlap none.
constexpr unsigned blocks_on_the_link = 24;

// The pointers are moved back to the start of c's cache line, so the elements are [begin, end).
struct Operands {
  const std::uint32_t* a;
  const std::uint32_t* b;
  std::uint32_t* c;
  std::size_t begin;
  std::size_t end;
  bool aligned;

  __device__ bool has(std::size_t index) const { return index >= begin && index < end; }
};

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
__device__ void sum_spread(const Operands& operands, std::size_t first, Rounds rounds) {
  const auto index = [&](std::size_t part) { return first + (part * blockDim.x); };
  const auto load = [&](const std::uint32_t* from) {
    const auto at = [&](std::size_t part) {
      return operands.has(index(part)) ? from[index(part)] : 0;
    };
    return uint4{at(0), at(1), at(2), at(3)};
  };
  const uint4 sums = sum(load(operands.a), load(operands.b), rounds);
  const std::uint32_t parts[] = {sums.x, sums.y, sums.z, sums.w};
#pragma unroll
  for (std::size_t part = 0; part < per_thread; ++part) {
    if (operands.has(index(part))) operands.c[index(part)] = parts[part];
  }
}

__global__ void __launch_bounds__(threads_on_dram) sum_kernel(Operands operands, Rounds rounds) {
  const std::size_t per_block = blockDim.x * per_thread;
#pragma unroll 1
  for (std::size_t first = blockIdx.x * per_block; first < operands.end;
       first += gridDim.x * per_block) {
    if (operands.aligned && first >= operands.begin && first + per_block <= operands.end) {
      const auto own = [&](const std::uint32_t* array) {
        return reinterpret_cast<const uint4*>(array + first)[threadIdx.x];
      };
      reinterpret_cast<uint4*>(operands.c + first)[threadIdx.x] =
          sum(own(operands.a), own(operands.b), rounds);
    } else {
      sum_spread(operands, first + threadIdx.x, rounds);
    }
  }
}

}  // namespace

void vector_sum(const SumArrays& arrays, const Rounds& rounds, cudaStream_t stream) {
  const auto& [a, b, c, mapped] = arrays;
  if (c.empty()) return;
  const std::size_t skew =
      reinterpret_cast<std::uintptr_t>(c.data()) / sizeof(std::uint32_t) % line_elements;
  const Operands operands{
      a.data() - skew, b.data() - skew,
      c.data() - skew, skew,
      skew + c.size(), vector_aligned(a.data() - skew) && vector_aligned(b.data() - skew)};

  const bool only_moves_data = rounds.count == 0;
  const unsigned threads = only_moves_data && !mapped ? threads_on_dram : usual_threads;
  const unsigned blocks = blocks_for(cuda::ceil_div(operands.end, threads * per_thread));
  sum_kernel<<<only_moves_data && mapped ? std::min(blocks, blocks_on_the_link) : blocks, threads,
               0, stream>>>(operands, rounds);
  check_launch("vector_sum");
}

}  // namespace streamlap::kernels
