#pragma once

#include <algorithm>

#include "kernels/async_copy.cuh"
#include "kernels/box_filter/cells.cuh"
#include "kernels/box_filter/tiles.cuh"

// What the filters for any radius share. A block walks along a strip of the image, a row a step. It
// adds the row that enters the window to running sums, and takes away the one that leaves.
namespace streamlap::kernels::box {

inline constexpr int warp_pixels = warp_size * cell;

// How a band is divided into strips.
struct Strips {
  int cells;  // that a block writes of each row
  unsigned across;
  int rows = 0;

  Strips(const BoxBand& band, int most_cells)
      : cells(most_cells), across(cuda::ceil_div(band.width, std::int64_t{most_cells} * cell)) {}

  // Makes at most about `blocks` strips, and returns their number.
  unsigned divide_rows(const BoxBand& band, std::int64_t blocks) {
    constexpr std::int64_t max_rows = 1 << 20;
    rows =
        std::min(cuda::ceil_div(band.rows, std::max<std::int64_t>(blocks / across, 1)), max_rows);
    return blocks_for(across * cuda::ceil_div(band.rows, std::int64_t{rows}));
  }
};

// Neighbours walk opposite ways. They then read the rows that they share at the same time, and one
// of them finds those in L2.
struct Strip {
  std::int64_t x;
  std::int64_t y;  // of the walk's first row
  int rows;
  int direction;

  __device__ Strip(const BoxBand& band, const Strips& strips)
      : x(std::int64_t{blockIdx.x % strips.across} * strips.cells * cell),
        y(std::int64_t{blockIdx.x / strips.across} * strips.rows),
        rows(static_cast<int>(min(band.rows - y, std::int64_t{strips.rows}))),
        direction(blockIdx.x / strips.across % 2 == 0 ? 1 : -1) {
    if (direction < 0) y += rows - 1;
  }
};

__device__ inline int clamp_to_int(std::int64_t value) {
  return static_cast<int>(clamp(value, -(1 << 29), 1 << 29));
}

// The rows of a strip, one after another, on their way through shared memory.
template <int rows_ahead>
class RowStream {
 public:
  // The block's pixels begin at column `x`, and it needs `cells` cells of them. The walk starts
  // with the window of the row before the strip, so that every output is alike.
  __device__ RowStream(const BoxBand& band, const Strip& strip, std::int64_t x, int cells)
      : band_(band),
        stride_(keep_in_register(strip.direction * band.width)),
        left_(clamp_to_int(-x)),
        right_(clamp_to_int(band.width - x)) {
    const std::int64_t y = strip.y - (strip.direction * (band.radius + 1));
    pixels_ = clamped_row(band, y) + x + own_column();
    const std::int64_t last = band.rows_above + band.rows + band.rows_below - 1;
    const std::int64_t row =
        strip.direction > 0 ? y + band.rows_above : last - (y + band.rows_above);
    // Rows further away than any strip reaches need not be told apart.
    row_ = clamp_to_int(row);
    last_row_ = row_ + clamp_to_int(last - row);
    inner_rows_ = band.width >= 2 * cell && last_row_ > 0 ? last_row_ - 1 : 0;
    const bool needed =
        own_column() <= cells * cell && own_column() + cell > left_ && own_column() - cell < right_;
    end_row_ = keep_in_register(needed ? row_ + strip.rows + (2 * band.radius) + 1 : row_);
  }

  // Copies the aligned cell in which this thread's pixels of the next row begin.
  __device__ void fetch(std::byte* slot) {
    const int skew = misalignment_of(pixels_);
    const auto aligned = reinterpret_cast<std::uintptr_t>(pixels_) & ~std::uintptr_t{cell - 1};
    const auto* from = reinterpret_cast<const std::uint8_t*>(aligned);  // NOLINT(*-int-to-ptr)
    const unsigned row = row_;  // so that one comparison also rules out rows before the first
    if (row - 1 < inner_rows_) {
      if (row_ < end_row_) cp_async(slot + own_column(), from);
      pixels_ += stride_;
    } else {
      if (row_ < end_row_) fetch_near_ends(slot + own_column(), from);
      if (row < last_row_) pixels_ += stride_;
    }
    skews_ = (skews_ * cell) + skew;
    ++row_;
  }

  __device__ std::int64_t stride() const { return stride_; }
  __device__ bool meets_an_edge(int cells) const { return left_ > 0 || right_ < cells * cell; }

  // This thread's pixels of the row fetched `rows_ahead` ago, with the image's edges repeated.
  __device__ uint4 read(const std::byte* slot) const {
    static_assert(rows_ahead <= 8, "a skew takes four bits");
    const unsigned skew = (skews_ >> (4 * (rows_ahead - 1))) % cell;
    const auto* cells = reinterpret_cast<const uint4*>(slot + own_column());
    uint4 pixels = straddling(cells[0], cells[1], skew);
    if (own_column() < left_ || own_column() + cell > right_) {
      const auto edge = [&](int column) {
        return 0x01010101U * static_cast<unsigned>(slot[skew + column]);
      };
      if (own_column() < left_) pixels = overlaid(pixels, edge(left_), left_ - own_column(), ~0U);
      if (own_column() + cell > right_)
        pixels = overlaid(pixels, edge(right_ - 1), right_ - own_column(), 0);
    }
    return pixels;
  }

 private:
  __device__ static int own_column() { return static_cast<int>(threadIdx.x) * cell; }

  // Here a cell can reach past the band's memory.
  __device__ void fetch_near_ends(std::byte* to, const std::uint8_t* from) const {
    const std::int64_t offset = from - band_.input;
    const int first = clamp(-(band_.rows_above * band_.width) - offset, 0, cell);
    const int end = clamp(((band_.rows + band_.rows_below) * band_.width) - offset, 0, cell);
    if (end - first == cell) return cp_async(to, from);
#pragma unroll 1
    for (int i = first; i < end; ++i) to[i] = std::byte{from[i]};
  }

  // Puts `edge` in place of the pixels from `border` on or, with `flip` all ones, those before it.
  __device__ static uint4 overlaid(uint4 pixels, std::uint32_t edge, int border,
                                   std::uint32_t flip) {
    const auto word = [&](std::uint32_t own, int first) {
      const std::uint32_t mask =
          __funnelshift_lc(0, ~0U, max((8 * min(border, cell)) - (8 * first), 0)) ^ flip;
      return (own & ~mask) | (edge & mask);
    };
    border = max(border, 0);
    return {word(pixels.x, 0), word(pixels.y, 4), word(pixels.z, 8), word(pixels.w, 12)};
  }

  const BoxBand& band_;  // NOLINT(*-ref-data-members): the kernel's parameter
  const std::uint8_t* pixels_;
  std::int64_t stride_;
  // The image's columns, from the block's first.
  int left_;
  int right_;
  // Along the walk, from the first row in memory.
  int row_;
  unsigned last_row_;
  unsigned inner_rows_;  // from the second on, whose cells all lie within the memory
  int end_row_;
  unsigned skews_ = 0;
};

template <class Kernel>
int resident_blocks(Kernel* kernel, int threads, int shared_bytes) {
  int blocks = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads, shared_bytes),
        "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  return blocks * device_attribute(cudaDevAttrMultiProcessorCount);
}

inline constexpr int largest_narrow_radius = cell;
void launch_narrow(const BoxBand& band, cudaStream_t stream);

}  // namespace streamlap::kernels::box
