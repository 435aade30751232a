#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "streamlap/tune.hpp"

namespace streamlap {

// What outputs hold before a run that is checked.
inline constexpr std::byte unwritten_byte{0xC7};

// How far floating-point values may differ, as a share of a value's size plus the typical one.
struct Leeway {
  // For float32. Doubles get its square.
  double noise_share = 0;
  // Of what libraries' rounding can come to at another length, which goes by the type.
  double rounding_share = 0;

  static constexpr double least_noise = 1e-6;
  static constexpr double most_noise = 1e-3;

  static Leeway none() { return {}; }
  static Leeway noise(double share) { return {.noise_share = share}; }
  static Leeway slight_rounding() { return {.rounding_share = 0.01}; }
  static Leeway rounding() { return {.rounding_share = 1}; }
  [[nodiscard]] bool is_none() const { return noise_share == 0 && rounding_share == 0; }
};

// For these values. `share` replaces the leeway's.
Tolerance tolerance_for(std::span<const std::byte> values, Number number, Leeway leeway,
                        std::optional<double> share = {});

// The offset of the first value that differs. What the reference run left unwritten, such as a
// struct's padding, is not compared.
std::optional<std::size_t> first_difference(std::span<const std::byte> expected,
                                            std::span<const std::byte> actual, Number number,
                                            const std::optional<Tolerance>& tolerance);

}  // namespace streamlap
