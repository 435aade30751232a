#pragma once

#include <cstdint>

// Seeded inputs as a function of the index: any thread can fill any part, and nothing repeats, so
// a wrong offset cannot go unseen.
namespace streamlap::kernels {

// The SplitMix64 generator's output at `index`.
constexpr std::uint64_t noise_bits(std::uint64_t seed, std::uint64_t index) {
  std::uint64_t bits = ((seed << 48U) + index + 1) * 0x9E3779B97F4A7C15U;
  bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
  bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
  return bits ^ (bits >> 31U);
}

// From -1 up to 1.
constexpr double noise(std::uint64_t seed, std::uint64_t index) {
  return static_cast<double>(static_cast<std::int64_t>(noise_bits(seed, index))) * 0x1p-63;
}

}  // namespace streamlap::kernels
