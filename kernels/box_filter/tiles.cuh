#pragma once

#include <stdexcept>
#include <string>

#include "kernels/box_filter/band.hpp"
#include "kernels/launch.cuh"

namespace streamlap::kernels::box {

__device__ inline std::int64_t clamp(std::int64_t value, std::int64_t low, std::int64_t high) {
  return min(max(value, low), high);
}

__device__ inline const std::uint8_t* clamped_row(const BoxBand& band, std::int64_t y) {
  return band.input + (clamp(y, -band.rows_above, band.rows + band.rows_below - 1) * band.width);
}

__device__ inline std::uint8_t clamped_pixel(const BoxBand& band, std::int64_t x, std::int64_t y) {
  return clamped_row(band, y)[clamp(x, 0, band.width - 1)];
}

// A one-dimensional grid, since a grid's y stops at 65,535.
template <int width, int height>
struct TileGrid {
  std::int64_t left;
  std::int64_t top;

  __host__ __device__ static unsigned across(const BoxBand& band) {
    return static_cast<unsigned>(cuda::ceil_div(band.width, std::int64_t{width}));
  }
  static unsigned blocks(const BoxBand& band) {
    return blocks_for(across(band) * cuda::ceil_div(band.rows, std::int64_t{height}));
  }
  __device__ explicit TileGrid(const BoxBand& band)
      : left(std::int64_t{blockIdx.x % across(band)} * width),
        top(std::int64_t{blockIdx.x / across(band)} * height) {}
};

inline void require_radius(const BoxBand& band, int least, int most) {
  if (band.radius >= least && band.radius <= most) return;
  throw std::invalid_argument("this box filter takes a radius from " + std::to_string(least) +
                              " to " + std::to_string(most) + ", not " +
                              std::to_string(band.radius));
}

}  // namespace streamlap::kernels::box
