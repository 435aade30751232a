#pragma once

#include "kernels/pixel_loss/batch.hpp"
#include "kernels/pixel_loss/workspace.cuh"

// How two_pass.cu and fixed_tiles.cu divide a sample. A team of threads takes a tile: all channels
// of a run of pixels. Each thread owns one pack of each channel, which is one 16-byte vector.
namespace streamlap::kernels::loss {

inline constexpr int team_threads = 256;
inline constexpr int team_warps = team_threads / warp_size;

__device__ inline int team_rank() { return static_cast<int>(threadIdx.x % team_threads); }
__device__ inline int team_warp() { return team_rank() / warp_size; }

// A sample's part of the global workspace: a line of class sums per tile, whose entry after the
// last channel counts the pixels; then a loss per warp; then the lines again, for active pixels.
template <class T>
struct TileWorkspace {
  // Lines are padded to cache lines, to avoid false sharing between tiles.
  static constexpr unsigned line_entries = 128 / sizeof(ByClass<T>);
  unsigned tiles;
  unsigned pitch;

  TileWorkspace(std::size_t channels, std::size_t pixels)
      : tiles(cuda::ceil_div(pixels, std::size_t{team_threads} * Pack<T>::size)),
        pitch(round_up(channels + 1, std::size_t{line_entries})) {}

  __host__ __device__ unsigned losses() const { return tiles * pitch; }
  __host__ __device__ unsigned active_sums() const {
    // With round_up here, ptxas 13.0 spills in the fixed tiles' gradient for unaligned doubles.
    return losses() + (cuda::ceil_div(tiles * team_warps, unsigned{line_entries}) * line_entries);
  }
  __host__ __device__ unsigned entries(bool backward) const {
    return active_sums() + (backward ? tiles * pitch : 0);
  }
};

// Each entry is published once, with parity 0, so it starts with parity 1.
template <class T>
__device__ void clear_workspaces(ByClass<T>* workspaces, std::size_t entries) {
  auto* words = reinterpret_cast<uint4*>(workspaces);
#pragma unroll 1
  for (std::size_t i = grid_thread_rank(); i < entries * sizeof(ByClass<T>) / sizeof(uint4);
       i += grid_threads()) {
    words[i] = {~0U, ~0U, ~0U, ~0U};
  }
}

// Polls entries `first`, `first + step` and so on below `end`, and adds them in that order.
template <class T>
__device__ ByClass<T> poll_and_sum_strided(const ByClass<T>* entries, unsigned first, unsigned step,
                                           unsigned end) {
  constexpr int in_flight = 8;
  ByClass<T> total{};
#pragma unroll 1
  for (; first < end; first += in_flight * step) {
    ByClass<T> batch[in_flight] = {};
#pragma unroll
    for (int i = 0; i < in_flight; ++i) {
      if (first + (i * step) < end) load_relaxed(batch[i], entries + first + (i * step));
    }
    for (bool waiting = true; waiting;) {
      waiting = false;
#pragma unroll
      for (int i = 0; i < in_flight; ++i) {
        if (has_arrived(batch[i], 0)) continue;
        load_relaxed(batch[i], entries + first + (i * step));
        waiting = true;
      }
    }
#pragma unroll
    for (int i = 1; i < in_flight; ++i) batch[0] += batch[i];
    total += batch[0];
  }
  return total;
}

// One thread's pixels. Padding past the sample's end repeats real pixels and counts for nothing:
// clamping, unlike a branch, lets an unrolled loop issue all its loads before it waits for one.
template <class T, bool vectorised>
struct ThreadPixels {
  static constexpr int size = Pack<T>::size;
  std::size_t sample;
  std::size_t first;
  int count;
  bool positive[size];
  // Whether the pixel enters the class sums: at first every real one, later those with a loss.
  bool summed[size];

  __device__ ThreadPixels(const LossBatch<T>& batch, std::size_t sample_index, unsigned tile)
      : sample(sample_index) {
    const std::size_t wanted = ((std::size_t{tile} * team_threads) + team_rank()) * size;
    first = wanted < batch.pixels ? wanted : 0;
    const int if_any = vectorised ? size : min(batch.pixels - wanted, std::size_t{size});
    count = wanted < batch.pixels ? if_any : 0;
  }

  __device__ int within(int i) const { return vectorised || i < count ? i : 0; }
  __device__ std::size_t offset(const LossBatch<T>& batch) const {
    return (sample * batch.channels * batch.pixels) + first;
  }
  __device__ void read_mask(const LossBatch<T>& batch) {
    const std::uint8_t* mask = batch.mask + (sample * batch.pixels) + first;
#pragma unroll
    for (int i = 0; i < size; ++i) {
      positive[i] = mask[within(i)] != 0;
      summed[i] = i < count;
    }
  }
};

}  // namespace streamlap::kernels::loss
