#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "kernels/sizes.hpp"

// How the on-chip loss divides its work. A tile is all channels (its rows) of a run of one sample's
// pixels, or several whole samples. Nothing here depends on the number of samples, so neither does
// the order of a sum.
//
// An example: samples of 32 channels x 16,384 pixels in float, 2 MiB each, on an H100.
//
//   Grid    128 blocks form 8 groups of 16 (`blocks_per_sample`). Group g takes the samples g,
//           g + 8 and so on. Its block b has the tile of 1,024 pixels from pixel 1,024 b on.
//   Block   4 producer warps copy the next tile into one of 2 `stages` in shared memory. The 16
//           consumer warps keep the current one, 128 KiB, in registers. They form 4 `bands` of 128
//           threads, and each band is 4 lane `groups` of 32. This thread has each value:
//
//                        pixel 0    1  ...  127    128  129  ...  1023
//             channel 0        0    1       127      0    1        127    band 0
//             channel 1      128  129       255    128  129        255    band 1
//             channel 2      256  257       383    256  257        383    band 2
//             channel 3      384  385       511    384  385        511    band 3
//             channel 4        0    1       127      0    1        127    band 0, and so on
//
//   Thread  Thread 257 has 8 `rows`, the channels 2, 6, ..., 30, of the 8 pixels 1, 129, ..., 897.
//
// The class means reduce along the rows: within a thread, by shuffles within a lane group, through
// shared memory within the block, and by an all-reduce through the global workspace within the
// group of blocks. A pixel's distance from its mean reduces down a column: within a thread, and
// then over the 4 bands through shared memory. The gradient takes a second all-reduce.
namespace streamlap::kernels {

// What the fused loss may use of a device. Tests give less than the device has.
struct Chip {
  int multiprocessors = 0;
  int shared_bytes = 0;  // per block
  bool cooperative_launch = true;

  auto operator<=>(const Chip&) const = default;
};

enum class LossPath : std::uint8_t {
  one_tile,     // a sample is one tile
  on_chip,      // all of a sample's tiles are in registers at once
  fixed_tiles,  // all are in shared memory, in the kernel for one shape of tile
  walk_back,    // each block has several tiles, and successive passes reverse their order
  two_passes,   // no tile fits
};

std::string_view name_of(LossPath path);

namespace loss {

// A block has consumer warps, and then support warps. Those are all producers, unless the block
// looks ahead: then the last of them are reducers, which finish the all-reduces for the consumers.
inline constexpr int consumer_threads = 512;
inline constexpr int support_threads = 128;
inline constexpr int reducer_threads = 64;
inline constexpr int max_stages = 4;

// The rows per consumer thread. Each count has its own kernel, since registers cannot be indexed at
// run time.
inline constexpr std::array row_counts{1, 2, 3, 4, 5, 8};
// A thread takes this many pixels between checks for the tile's end.
constexpr int pixel_unroll(int rows, int value_bytes) {
  if (rows == 1) return 32 / value_bytes;
  return (rows < 4 ? 16 : 8) / value_bytes;
}
inline constexpr int max_pixels_per_thread = 64;  // a thread's masks have a bit for each
constexpr int max_pixels_for(int rows, int value_bytes) {
  // Registers spill at 72 floats. 66, unlike 64, leaves room for a further pixel of three rows or
  // five.
  return std::min((value_bytes == 4 ? 66 : 26) / rows, max_pixels_per_thread);
}
// The kernels for fewer rows support only one band.
constexpr bool can_share_channels(int rows) { return rows >= 3; }
// From a thread's pack of partial distances to its next. The padding avoids bank conflicts between
// neighbouring bands.
inline constexpr int distances_pitch = consumer_threads + 4;
// With more than twice this many bands, their distances are reduced in two levels.
inline constexpr int bands_per_partial_sum = 8;

struct Sample {
  std::size_t channels = 0;
  std::size_t pixels = 0;
  int value_bytes = 0;
  bool with_gradient = false;

  auto operator<=>(const Sample&) const = default;
};

// A tile, and its layout over the consumer threads. Each of its samples has its own bands.
struct TileShape {
  int samples = 1;
  int pixels = 0;  // per sample
  // From row to row in shared memory, in values. Every row keeps the alignment that it has in
  // global memory, so rows of any length are copied in whole vectors.
  int pitch = 0;
  int rows = 0;   // per thread
  int bands = 0;  // per sample
  int log_group_lanes = 0;
  int groups = 0;  // per band; each lies within a warp

  // A sample's sums: one entry for its counts of pixels, and then one per row.
  [[nodiscard]] constexpr int entries() const { return 1 + (bands * rows); }
  // Including the padding that unrolling adds.
  [[nodiscard]] constexpr int pixels_per_thread(int value_bytes) const {
    const int unroll = pixel_unroll(rows, value_bytes);
    return std::min(ceil_div(pixels, unroll * band_threads()) * unroll,
                    max_pixels_for(rows, value_bytes));
  }
  [[nodiscard]] constexpr int band_threads() const { return groups << log_group_lanes; }
};

// Byte offsets in shared memory. The stages' mbarriers come first.
struct SharedLayout {
  static constexpr int barrier_bytes = 128;
  int group_sums = 0;
  int totals[2] = {};     // double-buffered
  int active_totals = 0;  // over the pixels that have a loss
  int losses = 0;
  int centre_hinges = 0;
  int distances = 0;
  int reader_sums = 0;

  // Each stage has a header, with the mask and then the pivots, and room for the values.
  int headers = 0;
  int header_bytes = 0;
  int pivots = 0;  // within a header
  int values = 0;
  int values_bytes = 0;
  // If two tiles do not fit, this is less than `values_bytes`, and the two stages overlap.
  int values_step = 0;

  [[nodiscard]] constexpr int overlap_bytes() const { return values_bytes - values_step; }
};

// A sample's global workspace has a loss per block, and then a ring of buffers for the all-reduces.
// For each strip of rows, a buffer has a line of sums per block; then come the rows' totals. Blocks
// do not share a cache line, since one that others poll is slow to write.
inline constexpr int workspace_buffers = 4;
inline constexpr int strip_rows = 16;
inline constexpr int max_blocks_per_sample = 160;
// The entries that a thread polls at once. A consumer thread has few registers to spare.
constexpr int reads_per_thread(int reducing_threads) {
  return reducing_threads == consumer_threads ? 5 : 12;
}
struct WorkspaceLayout {
  // Whether each block sums only some rows and publishes their totals, or sums all rows itself.
  bool reduce_scatter = false;
  int rows_per_block = 1;
  int readers = 1;  // threads per row
  int loss_entries = 0;
  int totals = 0;  // within a buffer
  int buffer_entries = 0;

  [[nodiscard]] constexpr int entries() const {
    return loss_entries + (workspace_buffers * buffer_entries);
  }
};

struct Tiling {
  LossPath path = LossPath::two_passes;
  TileShape tile;
  int blocks_per_sample = 1;
  int tiles_per_block = 1;  // of one sample
  int blocks = 0;           // in the grid, at most
  int stages = 0;
  SharedLayout shared;
  WorkspaceLayout workspace;
  // Whether the next tile's all-reduce starts from its stage, while the current tile is still in
  // registers. That hides its latency.
  bool looks_ahead = false;
  // Whether the gradient goes through the tile's stage, so that stores fill whole cache lines.
  // Straight from registers, short rows fill only parts of sectors.
  bool staged_store = false;

  // Copies in flight delay an all-reduce, which matters if the consumers often wait for one.
  [[nodiscard]] constexpr bool throttles_producers() const {
    return blocks_per_sample > 1 && tiles_per_block <= 2 && !looks_ahead;
  }
  [[nodiscard]] constexpr int producer_threads() const {
    return support_threads - (looks_ahead ? reducer_threads : 0);
  }
  // The threads that finish an all-reduce.
  [[nodiscard]] constexpr int reducing_threads() const {
    return looks_ahead ? reducer_threads : consumer_threads;
  }
  [[nodiscard]] constexpr int shared_bytes() const {
    return shared.values + ((stages - 1) * shared.values_step) + shared.values_bytes;
  }
};

// The tilings that fit the chip. If any has one tile per block, only such are returned.
std::vector<Tiling> all_tilings(const Sample& sample, const Chip& chip);
// The one of those that the cost model predicts to be fastest, or else two passes.
Tiling plan_tiling(const Sample& sample, const Chip& chip);

// An upper bound on a sample's global workspace, for any tiling and chip.
std::size_t max_workspace_bytes(std::size_t channels, std::size_t pixels, int value_bytes);

}  // namespace loss
}  // namespace streamlap::kernels
