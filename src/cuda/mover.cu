#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/clock.cuh"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"

namespace streamlap {
namespace {

constexpr unsigned threads = 256;
constexpr unsigned words_per_thread = 4;
constexpr std::size_t line_bytes = 128;
// Full speed needs more loads in flight.
constexpr unsigned blocks_unpaced = 32;
constexpr unsigned blocks_paced = 8;

// Holds a block back, so that the kernel's bytes cross at an even rate. Bursts of download starve
// the upload, whose requests share their direction.
struct Pace {
  float nanoseconds_per_byte;
  std::uint64_t start;

  __device__ void wait_until(std::size_t position) const {
    if (nanoseconds_per_byte == 0) return;
    const auto due =
        static_cast<std::uint64_t>(static_cast<float>(position) * nanoseconds_per_byte);
    while (device_nanoseconds() - start < due) __nanosleep(32);
  }
};

// Blocks take tiles in turn. A thread's loads are all in flight before its first store.
template <class Word>
__device__ void move_words(std::byte* to, const std::byte* from, std::size_t bytes, Pace pace,
                           std::size_t position) {
  constexpr std::size_t tile = threads * words_per_thread;
  const std::size_t count = bytes / sizeof(Word);
  for (std::size_t first = blockIdx.x * tile; first < count; first += gridDim.x * tile) {
    Word words[words_per_thread];
    const auto index = [&](unsigned word) { return first + (word * threads) + threadIdx.x; };
#pragma unroll
    for (unsigned word = 0; word < words_per_thread; ++word) {
      if (index(word) < count) words[word] = reinterpret_cast<const Word*>(from)[index(word)];
    }
#pragma unroll
    for (unsigned word = 0; word < words_per_thread; ++word) {
      pace.wait_until(position + ((first + (word * threads)) * sizeof(Word)));
      if (index(word) < count) reinterpret_cast<Word*>(to)[index(word)] = words[word];
    }
  }
}

template <class Word>
__device__ void move_aligned(const Move& move, Pace pace, std::size_t position) {
  const std::size_t head = min(move.bytes, -reinterpret_cast<std::uintptr_t>(move.to) % line_bytes);
  const std::size_t body = (move.bytes - head) / sizeof(Word) * sizeof(Word);
  move_words<Word>(move.to + head, move.from + head, body, pace, position);
  if (blockIdx.x != gridDim.x - 1) return;
  if (threadIdx.x < head) move.to[threadIdx.x] = move.from[threadIdx.x];
  if (const std::size_t tail = head + body + threadIdx.x; tail < move.bytes) {
    move.to[tail] = move.from[tail];
  }
}

__device__ __forceinline__ void move_all(const Moves& moves) {
  const Pace pace{moves.gbps > 0 ? 1 / static_cast<float>(moves.gbps) : 0, device_nanoseconds()};
  std::size_t position = 0;
  for (unsigned part = 0; part < moves.count; ++part) {
    const Move move = moves.parts[part];
    const auto skew =
        reinterpret_cast<std::uintptr_t>(move.to) ^ reinterpret_cast<std::uintptr_t>(move.from);
    if (skew % sizeof(uint4) == 0) {
      move_aligned<uint4>(move, pace, position);
    } else if (skew % sizeof(unsigned) == 0) {
      move_aligned<unsigned>(move, pace, position);
    } else {
      move_aligned<unsigned char>(move, pace, position);
    }
    position += move.bytes;
  }
}

// src/timing/intervals.cpp knows these by their names.
__global__ void __launch_bounds__(threads) upload_kernel(const __grid_constant__ Moves moves) {
  move_all(moves);
}
__global__ void __launch_bounds__(threads) download_kernel(const __grid_constant__ Moves moves) {
  move_all(moves);
}

}  // namespace

void move_by_kernel(const Moves& moves, cudaStream_t stream) {
  const UrgentLaunch launch(moves.gbps > 0 ? blocks_paced : blocks_unpaced, threads, stream);
  auto* const mover = moves.upload ? upload_kernel : download_kernel;
  check(cudaLaunchKernelEx(&launch.config, mover, moves), "launching the kernel that moves data");
}

}  // namespace streamlap
