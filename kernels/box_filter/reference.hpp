#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "kernels/box_filter/band.hpp"

namespace streamlap::kernels {

// Running sums, so that checking costs the same at any radius.
inline void box_reference(const BoxBand& band) {
  const std::int64_t radius = band.radius;
  const auto area = static_cast<std::uint32_t>(((2 * radius) + 1) * ((2 * radius) + 1));
  std::vector<std::uint32_t> columns(band.width);
  const auto add_row = [&](std::int64_t y, int sign) {
    const std::uint8_t* row =
        band.input +
        (std::clamp(y, -band.rows_above, band.rows + band.rows_below - 1) * band.width);
    for (std::int64_t x = 0; x < band.width; ++x) columns[x] += sign * row[x];
  };
  const auto column = [&](std::int64_t x) {
    return columns[std::clamp<std::int64_t>(x, 0, band.width - 1)];
  };

  for (std::int64_t y = -radius; y < radius; ++y) add_row(y, +1);
  for (std::int64_t y = 0; y < band.rows; ++y) {
    add_row(y + radius, +1);
    std::uint32_t sum = 0;
    for (std::int64_t x = -radius; x < radius; ++x) sum += column(x);
    for (std::int64_t x = 0; x < band.width; ++x) {
      sum += column(x + radius);
      band.output[(y * band.width) + x] = static_cast<std::uint8_t>(sum / area);
      sum -= column(x - radius);
    }
    add_row(y - radius, -1);
  }
}

}  // namespace streamlap::kernels
