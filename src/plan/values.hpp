#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "streamlap/view.hpp"

// How one value becomes another, on the host and on the device alike. Nothing here branches, so
// that loops over it are vectorised.
#ifdef __CUDACC__
#define STREAMLAP_INLINE __host__ __device__ __forceinline__
#else
#define STREAMLAP_INLINE [[gnu::always_inline]] inline
#endif

namespace streamlap {

enum class Float16 : std::uint16_t {};
enum class BFloat16 : std::uint16_t {};

// `std::bit_cast` is not for device code, and host arrays need not be aligned.
template <class T>
STREAMLAP_INLINE T load(const void* from) {
  T value;
  memcpy(&value, from, sizeof(T));
  return value;
}

template <class T>
STREAMLAP_INLINE void store(void* to, T value) {
  memcpy(to, &value, sizeof(T));
}

STREAMLAP_INLINE float float_of(std::uint32_t bits) { return load<float>(&bits); }
STREAMLAP_INLINE std::uint32_t bits_of(float value) { return load<std::uint32_t>(&value); }

STREAMLAP_INLINE std::uint32_t pick(bool first, std::uint32_t one, std::uint32_t other) {
  return other ^ ((one ^ other) & -static_cast<std::uint32_t>(first));
}

// What float's exponent bias has more than half's.
inline constexpr std::uint32_t extra_bias = 112U << 23U;
inline constexpr std::uint32_t float_infinity = 0x7f800000;

STREAMLAP_INLINE BFloat16 bfloat16_of(float value) {
  const std::uint32_t bits = bits_of(value);
  const std::uint32_t rounded = (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  return static_cast<BFloat16>(pick((bits & 0x7fffffffU) > float_infinity, 0x7fc0, rounded));
}

STREAMLAP_INLINE Float16 float16_of(float value) {
  const std::uint32_t size = bits_of(value) & 0x7fffffffU;
  const std::uint32_t normal = (size - extra_bias + 0xfffU + ((size >> 13U) & 1U)) >> 13U;
  // The last place of 0.5 is that of a subnormal half, so this sum does the rounding.
  const std::uint32_t subnormal = bits_of(float_of(size) + 0.5F) - bits_of(0.5F);
  const std::uint32_t finite =
      pick(size < extra_bias + (1U << 23U), subnormal, normal < 0x7c00 ? normal : 0x7c00);
  return static_cast<Float16>(pick(size > float_infinity, 0x7e00, finite) |
                              ((bits_of(value) >> 16U) & 0x8000U));
}

STREAMLAP_INLINE float widened(Float16 value) {
  const std::uint32_t size = static_cast<std::uint32_t>(value) & 0x7fffU;
  const std::uint32_t normal = (size << 13U) + pick(size >= 0x7c00, 2 * extra_bias, extra_bias);
  const float subnormal = static_cast<float>(static_cast<std::int32_t>(size)) * 0x1p-24F;
  return float_of(pick(size < 0x400, bits_of(subnormal), normal) |
                  ((static_cast<std::uint32_t>(value) & 0x8000U) << 16U));
}

// As in PyTorch, the 16-bit types are reached by way of float.
template <class To, class From>
STREAMLAP_INLINE To convert(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return convert<To>(widened(value));
  } else if constexpr (std::is_same_v<From, BFloat16>) {
    return convert<To>(float_of(static_cast<std::uint32_t>(value) << 16U));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return float16_of(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, BFloat16>) {
    return bfloat16_of(static_cast<float>(value));
  } else {
    return static_cast<To>(value);  // NOLINT(*-signed-char-misuse): int8 is a number
  }
}

// Calls `use` with a value of the type, or with a byte for `other`.
template <class Use>
STREAMLAP_INLINE auto with_type(ValueType type, Use use) {
  switch (type) {
    case ValueType::int8: return use(std::int8_t{});
    case ValueType::int16: return use(std::int16_t{});
    case ValueType::int32: return use(std::int32_t{});
    case ValueType::int64: return use(std::int64_t{});
    case ValueType::uint16: return use(std::uint16_t{});
    case ValueType::uint32: return use(std::uint32_t{});
    case ValueType::uint64: return use(std::uint64_t{});
    case ValueType::float16: return use(Float16{});
    case ValueType::bfloat16: return use(BFloat16{});
    case ValueType::float32: return use(float{});
    case ValueType::float64: return use(double{});
    default: return use(std::uint8_t{});
  }
}

inline std::size_t size_of(ValueType type) {
  return with_type(type, [](auto value) { return sizeof(value); });
}
inline bool is_floating(ValueType type) { return type >= ValueType::float16; }
inline bool is_signed_integer(ValueType type) {
  return type >= ValueType::int8 && type <= ValueType::int64;
}

// Whether some value of one integer type is none of the other's.
inline bool may_not_fit(ValueType from, ValueType to) {
  if (from == to || is_floating(from) || is_floating(to)) return false;
  return size_of(to) <= size_of(from) || (is_signed_integer(from) && !is_signed_integer(to));
}

}  // namespace streamlap
