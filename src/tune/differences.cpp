#include "streamlap/detail/tune/differences.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <mutex>
#include <vector>

#include "streamlap/detail/support/parallel.hpp"

namespace streamlap {
namespace {

constexpr std::size_t block_bytes = 4 * kibi;

template <class T>
T load(const std::byte* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

double half_value(std::uint16_t bits) {
  const int exponent = (bits >> 10U) & 31U;
  const int fraction = bits & 1023U;
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
  if (exponent == 31) size = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15U) != 0 ? -size : size;
}

double value_at(const std::byte* bytes, Number number) {
  if (number == Number::float16) return half_value(load<std::uint16_t>(bytes));
  if (number == Number::bfloat16) {
    return std::bit_cast<float>(std::uint32_t{load<std::uint16_t>(bytes)} << 16U);
  }
  return number == Number::float32 ? load<float>(bytes) : load<double>(bytes);
}

std::size_t size_of(Number number) {
  constexpr std::array<std::size_t, 5> sizes{1, 2, 2, 4, 8};
  return sizes.at(static_cast<std::size_t>(number));
}

bool agree(const std::byte* expected, const std::byte* actual, Number number, Tolerance tolerance) {
  const std::size_t size = size_of(number);
  const auto unwritten = [](std::byte byte) { return byte == unwritten_byte; };
  if (std::memcmp(expected, actual, size) == 0 || std::all_of(expected, expected + size, unwritten))
    return true;
  if (number == Number::exact) return false;
  const double wanted = value_at(expected, number);
  const double found = value_at(actual, number);
  if (!std::isfinite(wanted)) return std::isnan(wanted) && std::isnan(found);
  return std::abs(found - wanted) <= tolerance.absolute + (tolerance.relative * std::abs(wanted));
}

// float32 has room for TF32, which PyTorch's convolutions use by default. Under autocast, it holds
// values that were computed in 16 bits.
double rounding_of(std::span<const std::byte> values, Number number) {
  if (number == Number::float32) {
    std::uint32_t bits = 0;
    for (std::size_t at = 0; at + sizeof(bits) <= values.size(); at += sizeof(bits))
      bits |= load<std::uint32_t>(&values[at]);
    if (std::countr_zero(bits) >= 13)
      number = std::countr_zero(bits) >= 16 ? Number::bfloat16 : Number::float16;
  }
  constexpr std::array<double, 5> shares{0, 4e-2, 0.25, 1e-2, 1e-6};
  return shares.at(static_cast<std::size_t>(number));
}

// The 90th percentile, since the largest may be a marker for missing data.
double typical_size(std::span<const std::byte> values, Number number) {
  constexpr std::size_t enough = 4096;
  const std::size_t count = values.size() / size_of(number);
  std::vector<double> sizes;
  for (std::size_t index = 0; index < count; index += (count / enough) | 1U) {
    const double size = std::abs(value_at(&values[index * size_of(number)], number));
    if (std::isfinite(size) && size > 0) sizes.push_back(size);
  }
  if (sizes.empty()) return 0;
  const auto rank = sizes.begin() + (std::ssize(sizes) * 9 / 10);
  std::ranges::nth_element(sizes, rank);
  return *rank;
}

}  // namespace

Tolerance tolerance_for(std::span<const std::byte> values, Number number, Leeway leeway,
                        std::optional<double> share) {
  if (number == Number::exact) return {};
  const double noise = leeway.noise_share * (number == Number::float64 ? leeway.noise_share : 1);
  const double relative =
      share.value_or(noise + (leeway.rounding_share * rounding_of(values, number)));
  return {relative * typical_size(values, number), relative};
}

std::optional<std::size_t> first_difference(std::span<const std::byte> expected,
                                            std::span<const std::byte> actual, Number number,
                                            const std::optional<Tolerance>& tolerance) {
  const std::size_t bytes = std::min(expected.size(), actual.size());
  if (!tolerance || bytes % size_of(number) != 0) number = Number::exact;
  std::size_t first = bytes;
  std::mutex guard;
  const auto search = [&](std::size_t first_block, std::size_t end_block) {
    for (std::size_t begin = first_block * block_bytes; begin < end_block * block_bytes;
         begin += block_bytes) {
      const std::size_t end = std::min(bytes, begin + block_bytes);
      if (std::memcmp(&expected[begin], &actual[begin], end - begin) == 0) continue;
      for (std::size_t at = begin; at < end; at += size_of(number)) {
        if (agree(&expected[at], &actual[at], number, tolerance.value_or(Tolerance{}))) continue;
        const std::scoped_lock lock(guard);
        first = std::min(first, at);
        return;
      }
    }
  };
  in_parallel((bytes + block_bytes - 1) / block_bytes, search, 2 * mebi / block_bytes);
  return first == bytes && expected.size() == actual.size() ? std::nullopt : std::optional(first);
}

}  // namespace streamlap
