#pragma once

#include <cstdint>

namespace streamlap::kernels {

inline constexpr int default_box_radius = 5;
// A wider window's sum would not fit into 32 bits.
inline constexpr int largest_box_radius = 2000;

// Rows of an image. `input` points at the first of them, with `rows_above` and `rows_below` more
// in memory round them: a radius of rows, or fewer only where the image ends.
struct BoxBand {
  const std::uint8_t* input = nullptr;
  std::uint8_t* output = nullptr;
  std::int64_t width = 0;
  std::int64_t rows = 0;
  std::int64_t rows_above = 0;
  std::int64_t rows_below = 0;
  int radius = default_box_radius;
};

}  // namespace streamlap::kernels
