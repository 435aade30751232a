#pragma once

// The hardware's sizes and the rounding to them, for device code and plain C++ alike.
namespace streamlap::kernels {

inline constexpr int warp_size = 32;
inline constexpr int vector_bytes = 16;  // the widest load or store
inline constexpr int cache_line_bytes = 128;

// For plain C++, which is also built without the toolkit and its cuda::ceil_div.
constexpr auto ceil_div(auto value, auto divisor) { return (value + divisor - 1) / divisor; }

// A mask, since a division by a run-time value takes a GPU dozens of instructions.
template <class T>
constexpr T round_up(T value, T power_of_two) {
  return (value + power_of_two - 1) & -power_of_two;
}

}  // namespace streamlap::kernels
