#include <cuda_pipeline.h>

#include "kernels/box_filter/box_filter.hpp"
#include "kernels/box_filter/cells.cuh"
#include "kernels/box_filter/tiles.cuh"

// A thread walks down a strip 16 pixels wide. It keeps a running sum for each column, adding the
// row that enters the window and taking away the one that leaves, and slides the window along those
// sums: about six instructions a pixel, where the plain kernel has 121 loads.
namespace streamlap::kernels {
namespace box {
namespace {

constexpr int radius = default_box_radius;
constexpr int window = (2 * radius) + 1;
constexpr int warps = 4;
constexpr int threads = warps * warp_size;
constexpr int strip_rows = 16;
constexpr int tile_cells = warp_size + 2;
constexpr int tile_rows = (warps * strip_rows) + (2 * radius);
constexpr int columns = cell + (2 * radius);
using Grid = TileGrid<warp_size * cell, warps * strip_rows>;

// sum * reciprocal has the mean, rounded down, in its top byte.
constexpr std::uint32_t area = window * window;
constexpr std::uint32_t reciprocal = ((1U << 24U) + area - 1) / area;
static_assert(((reciprocal * area) - (1U << 24U)) * 255 * area < (1U << 24U));
static_assert(radius <= 8, "a thread reads eight pixels on each side of its own");

struct Tile {
  uint4 cells[tile_rows][tile_cells];
};

// `load_shifted` reads up to a cell before and after its pixels, and must stay within their row.
__device__ bool can_load_shifted(std::int64_t x, std::int64_t width) {
  return x > 0 && x + (2 * cell) <= width;
}

__device__ uint4 load_shifted(const std::uint8_t* pixels) {
  const auto* cells = reinterpret_cast<const uint4*>(pixels - misalignment_of(pixels));
  return straddling(__ldg(cells), __ldg(cells + 1), misalignment_of(pixels));
}

__device__ uint4 load_clamped(const std::uint8_t* row, std::int64_t x, std::int64_t width) {
  if (x < 0 || x >= width) {
    const std::uint32_t edge = 0x01010101U * row[x < 0 ? 0 : width - 1];
    return {edge, edge, edge, edge};
  }
  if (can_load_shifted(x, width)) return load_shifted(row + x);
  std::uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < cell; ++i) {
    words[i / 4] |= std::uint32_t{row[clamp(x + i, 0, width - 1)]} << (8 * (i % 4));
  }
  return {words[0], words[1], words[2], words[3]};
}

__device__ void load_cell(uint4& to, const BoxBand& band, std::int64_t x, std::int64_t y) {
  const std::uint8_t* row = clamped_row(band, y);
  if (x >= 0 && x + cell <= band.width && vector_aligned(row + x)) {
    __pipeline_memcpy_async(&to, row + x, cell);
  } else {
    to = load_clamped(row, x, band.width);
  }
}

__device__ void load_tile(Tile& tile, const BoxBand& band, const Grid& grid) {
  const int warp = threadIdx.x / warp_size;
  const std::int64_t x = grid.left + (lane_id() * cell);
  const std::int64_t top = grid.top - radius;
  const bool inside = top >= -band.rows_above && top + tile_rows <= band.rows + band.rows_below &&
                      x + cell <= band.width;
  if (inside && band.width % cell == 0 && vector_aligned(band.input)) {
    const std::uint8_t* from = band.input + ((top + warp) * band.width) + x;
#pragma unroll
    for (int row = 0; row < tile_rows; row += warps, from += warps * band.width) {
      if (row + warp < tile_rows)
        __pipeline_memcpy_async(&tile.cells[row + warp][lane_id() + 1], from, cell);
    }
  } else if (inside && can_load_shifted(x, band.width)) {
    const std::uint8_t* from = band.input + (top * band.width) + x;
    // Clamping, unlike a branch, lets the unrolled loads be in flight together.
#pragma unroll 5
    for (int step = 0; step < cuda::ceil_div(tile_rows, warps); ++step) {
      const int row = min((step * warps) + warp, tile_rows - 1);
      const uint4 pixels = load_shifted(from + (row * band.width));
      if ((step * warps) + warp < tile_rows) tile.cells[row][lane_id() + 1] = pixels;
    }
  } else {
    for (int row = warp; row < tile_rows; row += warps) {
      load_cell(tile.cells[row][lane_id() + 1], band, x, top + row);
    }
  }
  for (int side = threadIdx.x; side < 2 * tile_rows; side += threads) {
    const int column = side % 2 == 0 ? 0 : tile_cells - 1;
    load_cell(tile.cells[side / 2][column], band, grid.left + ((column - 1) * cell),
              top + (side / 2));
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
  __syncthreads();
}

// One dot-product instruction picks a byte out of a word and adds or subtracts it.
template <int sign>
__device__ void add_row(std::uint32_t (&sums)[columns], const uint4* own) {
  const uint2 left = reinterpret_cast<const uint2*>(own)[-1];
  const uint4 middle = *own;
  const uint2 right = reinterpret_cast<const uint2*>(own)[2];
  const std::uint32_t words[] = {left.x,   left.y,   middle.x, middle.y,
                                 middle.z, middle.w, right.x,  right.y};
#pragma unroll
  for (int column = 0; column < columns; ++column) {
    const int byte = column + 8 - radius;
    const std::uint32_t pick = (sign > 0 ? 0x01U : 0xFFU) << (8 * (byte % 4));
    add_weighted(sums[column], words[byte / 4], pick);
  }
}

__device__ uint4 window_means(const std::uint32_t (&sums)[columns]) {
  std::uint32_t sum = 0;
#pragma unroll
  for (int column = 0; column < window; ++column) sum += sums[column];
  std::uint32_t scaled[cell];
#pragma unroll
  for (int x = 0; x < cell; ++x) {
    scaled[x] = sum * reciprocal;
    if (x + 1 < cell) sum += sums[x + window] - sums[x];
  }
  const auto top_bytes = [&](int x) {
    return __byte_perm(__byte_perm(scaled[x], scaled[x + 1], 0x73),
                       __byte_perm(scaled[x + 2], scaled[x + 3], 0x73), 0x5410);
  };
  return {top_bytes(0), top_bytes(4), top_bytes(8), top_bytes(12)};
}

// A warp's cells of one row; `remaining` counts the row's pixels from this thread's first. Off
// alignment, a thread stores the aligned cell that begins among its left neighbour's pixels.
__device__ void store_cells(std::uint8_t* to, uint4 pixels, int remaining) {
  const int skew = misalignment_of(to);
  int first_loose = 0;
  int end_loose = remaining;
  if (skew == 0) {
    if (remaining >= cell) {
      *reinterpret_cast<uint4*>(to) = pixels;
      return;
    }
  } else {
    const auto from_left = [](std::uint32_t word) { return __shfl_up_sync(full_mask, word, 1); };
    const uint4 left{from_left(pixels.x), from_left(pixels.y), from_left(pixels.z),
                     from_left(pixels.w)};
    if (lane_id() > 0 && remaining >= cell) {
      *reinterpret_cast<uint4*>(to - skew) = straddling(left, pixels, cell - skew);
      first_loose = cell - skew;
    }
    if (lane_id() + 1 < warp_size && remaining >= 2 * cell) end_loose = cell - skew;
  }
  const std::uint32_t words[] = {pixels.x, pixels.y, pixels.z, pixels.w};
#pragma unroll
  for (int i = 0; i < cell; ++i) {
    if (i >= first_loose && i < end_loose) to[i] = words[i / 4] >> (8 * (i % 4));
  }
}

template <Declaration declaration>
__global__ void __launch_bounds__(threads) box_sliding(BoxBand band) {
  Tile& tile = shared_storage<Tile, declaration>();
  const Grid grid(band);
  load_tile(tile, band, grid);

  const int first_row = (threadIdx.x / warp_size) * strip_rows;
  const std::int64_t x = grid.left + (lane_id() * cell);
  const std::int64_t y = grid.top + first_row;
  const int remaining = static_cast<int>(clamp(band.width - x, 0, 2 * cell));
  const int rows = static_cast<int>(clamp(band.rows - y, 0, strip_rows));
  if (rows == 0) return;

  const auto own = [&](int row) { return &tile.cells[first_row + row][lane_id() + 1]; };
  std::uint32_t sums[columns] = {};
#pragma unroll
  for (int row = 0; row < window - 1; ++row) add_row<+1>(sums, own(row));
  std::uint8_t* to = band.output + (y * band.width) + x;
#pragma unroll 2
  for (int row = 0; row < rows; ++row, to += band.width) {
    add_row<+1>(sums, own(row + window - 1));
    const uint4 means = window_means(sums);
    add_row<-1>(sums, own(row));
    store_cells(to, means, remaining);
  }
}

template <Declaration declaration>
void launch_sliding(const BoxBand& band, cudaStream_t stream) {
  require_radius(band, radius, radius);
  box_sliding<declaration>
      <<<Grid::blocks(band), threads, dynamic_bytes<Tile, declaration>, stream>>>(band);
  check_launch("box_sliding");
}

}  // namespace
}  // namespace box

void box_tuned_static(const BoxBand& band, cudaStream_t stream) {
  box::launch_sliding<Declaration::static_shared>(band, stream);
}

void box_tuned_dynamic(const BoxBand& band, cudaStream_t stream) {
  box::launch_sliding<Declaration::dynamic_shared>(band, stream);
}

}  // namespace streamlap::kernels
