#pragma once

#include <cstddef>
#include <span>

#include "kernels/noise.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/verify.hpp"

// The bytes that the copies of the `link` and `contended` families carry.
namespace streamlap::bench {

constexpr std::byte pattern_at(std::size_t index) {
  return static_cast<std::byte>(kernels::noise_bits(0, index));
}

inline void fill_with_pattern(std::span<std::byte> bytes) {
  in_parallel(bytes.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t index = begin; index < end; ++index) bytes[index] = pattern_at(index);
  });
}

inline void expect_pattern(const char* copy, std::span<std::byte> bytes) {
  expect_values(copy, bytes, [](std::size_t index) { return pattern_at(index); });
}

}  // namespace streamlap::bench
