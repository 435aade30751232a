#pragma once

#include <bit>

#include "kernels/pixel_loss/copy_plan.hpp"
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

  __device__ int value() const { return divisor_; }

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

// Entries in shared memory whose columns are to be added up, each by several neighbouring threads.
struct Table {
  unsigned offset;
  unsigned columns;
  int lines;
  unsigned column_bytes;
  unsigned line_bytes;
  int adders;  // of a column
  int log_adders;
  unsigned step_bytes;  // from an adder's line to its next
  int warps;
};

template <class T>
struct Job {
  LossBatch<T> batch;
  Tiling tiling;
  int samples;
  int channels;
  int pixels;
  int last_pass;
  int teams;  // of blocks that share a sample
  int steps;  // the most pixels that a holder has in a tile
  // From a holder's first pixel to each of the others. As constants, they cost an access nothing:
  // multiplying steps into bytes makes a block that looks ahead 3% slower.
  unsigned pixel_steps[most_pixels_held];
  unsigned pixel_bytes[most_pixels_held];
  int pitch_bytes;
  CopyPlan copy;
  Divisor run_columns;
  Divisor run_cache_lines;
  Divisor parts;
  Divisor tile_pixels;
  Divisor lanes;
  Divisor bands;
  Divisor rows_gathered;
  // Where the totals of successive exchanges go in shared memory. With the gradient, a sample takes
  // two exchanges.
  int totals[board_pages];
  int entries;     // for a sample, in a table of sums
  Table sums;      // of the groups
  Table gathered;  // of the readers
  Table losses;    // of the holders
  const T* features_end;
  const std::uint8_t* mask_end;
  ByClass<T>* boards;
  int board_entries;  // for a sample
  T alpha;
  T beta;
  T gradient_scale;

  // From a block's sample to its next.
  __device__ int stride() const { return teams * tiling.tile.samples; }
};

// What a block knows of itself. The compiler would otherwise ask a slow special register for the
// address of shared memory at every use.
template <class T>
struct Block {
  const Job<T>& job;  // NOLINT(*-ref-data-members): the kernel's parameter
  unsigned memory = __shfl_sync(whole_warp, shared_address(dynamic_shared()), 0);
  int warp = warp_in_block();
  int team = job.parts.divide(static_cast<int>(blockIdx.x)).quotient;
  int part = job.parts.divide(static_cast<int>(blockIdx.x)).remainder;

  template <class Entry>
  __device__ Entry* shared(int offset) const {
    return at_shared_address<Entry>(memory + offset);
  }
};

// Where a tile lies in the batch. The last tiles of a sample may have no pixels.
struct Tile {
  std::size_t first;  // value
  std::size_t first_in_mask;
  int samples;
  int pixels;

  // Each pass goes the other way. So it begins with the tile that the block holds, and goes on to
  // those that L2 is likeliest to have.
  template <class T>
  __device__ Tile(const Block<T>& block, int sample, int pass, int step) {
    const Job<T>& job = block.job;
    const TileShape& shape = job.tiling.tile;
    const int nth = pass == for_loss ? job.tiling.tiles - 1 - step : step;
    // Parts take turns along a channel, so that blocks read neighbouring bytes at about one time.
    const int pixel = min(((nth * job.tiling.parts) + block.part) * shape.pixels, job.pixels);
    const std::size_t before =
        std::size_t{static_cast<unsigned>(sample)} * static_cast<unsigned>(job.pixels);
    first = (before * static_cast<unsigned>(job.channels)) + static_cast<unsigned>(pixel);
    first_in_mask = before + static_cast<unsigned>(pixel);
    samples = min(shape.samples, job.samples - sample);
    pixels = min(shape.pixels, job.pixels - pixel);
  }
};

}  // namespace streamlap::kernels::loss
