#pragma once

#include <bit>

#include "kernels/pixel_loss/tiling.hpp"
#include "kernels/pixel_loss/values.cuh"

// What the fused kernel is told.
namespace streamlap::kernels::loss {

// Division by multiplication, for dividends below 2^31.
class Divisor {
 public:
  explicit Divisor(int divisor)
      : divisor_(divisor),
        shift_(static_cast<int>(std::bit_width(static_cast<unsigned>(divisor - 1)))),
        multiplier_(cuda::ceil_div(std::uint64_t{1} << (31 + shift_),
                                   static_cast<std::uint64_t>(divisor))) {}

  struct Result {
    int quotient;
    int remainder;
  };
  __device__ Result divide(int dividend) const {
    const auto quotient = static_cast<int>(__umulhi(2U * dividend, multiplier_) >> shift_);
    return {quotient, dividend - (quotient * divisor_)};
  }

 private:
  int divisor_;
  int shift_;
  unsigned multiplier_;
};

enum Pass : std::uint8_t { for_means, for_loss, for_gradient };

template <class T>
struct Job {
  LossBatch<T> batch;
  Tiling tiling;
  int samples;
  int channels;
  int pixels;
  std::size_t sample_values;
  bool aligned;  // whether every channel of every array begins at a pack's alignment
  int last_pass;
  // An item is a team's whole share of a sample, or the samples that it takes at once. The items go
  // to all blocks' first teams, then to their second teams, and so on round.
  int items;
  ByClass<T>* boards;
  int board_entries;  // for a sample
  int board_starts[2];
  Divisor by_team_threads;
  Divisor by_lanes;
  Divisor by_tile_threads;
  Divisor by_tiles;
  Divisor by_channel_lines;  // of the cache, in a tile
  int channels_prefetched;   // by a team at once
  T alpha;
  T beta;
  T gradient_scale;
};

// Where an item lies in the batch.
struct Place {
  unsigned sample;  // the team's first
  int tile;         // among the teams that share it
};

template <class T>
__device__ Place place_of(const Job<T>& job, int item) {
  const auto [quotient, tile] = job.by_tiles.divide(item);
  return {static_cast<unsigned>(quotient * job.tiling.samples), tile};
}

template <class T>
__device__ ByClass<T>* board_of(const Job<T>& job, unsigned sample) {
  return job.boards + (std::size_t{sample} * static_cast<unsigned>(job.board_entries));
}

}  // namespace streamlap::kernels::loss
