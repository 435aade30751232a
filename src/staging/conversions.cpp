#include "streamlap/detail/staging/conversions.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>
#include <utility>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/detail/staging/vectorised.hpp"

namespace streamlap {
namespace {

// Bits that are all 0 if the value fits. Comparisons would not vectorise as well.
template <class To, class From>
STREAMLAP_INLINE auto excess(From value) {
  if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
    using Bits = std::make_unsigned_t<From>;
    constexpr int digits =
        std::min(std::numeric_limits<From>::digits, std::numeric_limits<To>::digits);
    constexpr bool keeps_sign = std::is_signed_v<From> && std::is_signed_v<To>;
    constexpr auto lowest = static_cast<Bits>(keeps_sign ? Bits{1} << digits : 0);
    constexpr int width = digits + (keeps_sign ? 1 : 0);
    if constexpr (width < std::numeric_limits<Bits>::digits) {
      return static_cast<Bits>(static_cast<Bits>(static_cast<Bits>(value) + lowest) >> width);
    } else {
      return Bits{0};
    }
  } else {
    return 0U;
  }
}

// Whether all values fit.
template <class To, class From>
STREAMLAP_INLINE bool convert_all(std::byte* __restrict to, const std::byte* __restrict from,
                                  std::size_t count, Stores stores) {
  constexpr std::size_t tile = tile_bytes / sizeof(From);
  const std::size_t ahead = look_ahead_bytes / sizeof(From);
  decltype(excess<To>(From{})) beyond = 0;
  std::size_t done = 0;
  for (; done + tile <= count; done += tile) {
    if (done + ahead < count) prefetch_lines(from + ((done + ahead) * sizeof(From)), tile_bytes);
    alignas(cache_line) std::array<std::byte, tile * sizeof(To)> made;  // NOLINT(*-member-init)
#pragma GCC unroll 1
    for (std::size_t at = 0; at < tile; ++at) {
      const auto value = load<From>(from + ((done + at) * sizeof(From)));
      beyond |= excess<To>(value);
      store(made.data() + (at * sizeof(To)), convert<To>(value));
    }
    store_lines(to + (done * sizeof(To)), made.data(), made.size(), stores);
  }
  if (stores == Stores::streaming) finish_streaming();
  return beyond == 0;
}

template <class To, class From>
std::optional<std::size_t> convert_as(std::byte* to, const std::byte* from, std::size_t count,
                                      Stores stores) {
  const bool tiles_fit = vectorised<convert_all<To, From>>(to, from, count, stores);
  // The rest; or all again, to find the place.
  for (std::size_t at = tiles_fit ? count - (count % (tile_bytes / sizeof(From))) : 0; at < count;
       ++at) {
    const auto value = load<From>(from + (at * sizeof(From)));
    if (excess<To>(value) != 0) return at;
    store(to + (at * sizeof(To)), convert<To>(value));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::size_t> convert_values(ValueType to_type, std::byte* to, ValueType from_type,
                                          const std::byte* from, std::size_t count, Stores stores) {
  return with_type(from_type, [&]<class From>(From) {
    return with_type(to_type, [&]<class To>(To) -> std::optional<std::size_t> {
      if constexpr (std::is_same_v<To, From> ||
                    (std::is_integral_v<To> && !std::is_integral_v<From>)) {
        throw std::logic_error("there is no such conversion");
      } else {
        return convert_as<To, From>(to, from, count, stores);
      }
    });
  });
}

}  // namespace streamlap
