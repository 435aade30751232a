#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <ranges>
#include <type_traits>
#include <utility>
#include <vector>

struct __half;         // NOLINT(*-reserved-identifier, *-identifier-naming): CUDA's
struct __nv_bfloat16;  // NOLINT(*-reserved-identifier, *-identifier-naming)

// Host arrays that are rearranged or converted while they are staged. A view goes wherever a host
// array does, and the device has its values side by side, in C order:
//
//   upload(batch, converted<__nv_bfloat16>(gathered(table, width, indices)));
//
// It owns nothing. An index out of range throws `std::out_of_range`, and an integer that does not
// fit `std::range_error`, from the copy or the run that meets it.
namespace streamlap {

enum class ValueType : std::uint8_t {
  other,
  int8,
  int16,
  int32,
  int64,
  uint8,
  uint16,
  uint32,
  uint64,
  float16,
  bfloat16,
  float32,
  float64,
};

template <class T>
inline constexpr ValueType value_type_of = [] {
  using enum ValueType;
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    static_assert(sizeof(T) <= 8);
    const int doublings = (sizeof(T) > 1) + (sizeof(T) > 2) + (sizeof(T) > 4);
    return static_cast<ValueType>(static_cast<int>(std::is_signed_v<T> ? int8 : uint8) + doublings);
  }
  if (std::is_same_v<T, __half>) return float16;
  if (std::is_same_v<T, __nv_bfloat16>) return bfloat16;
  if (std::is_same_v<T, float>) return float32;
  return std::is_same_v<T, double> ? float64 : other;
}();

struct Axis {
  std::size_t length = 0;
  std::ptrdiff_t stride = 0;  // in bytes
};

// Picks places along the first axis. Negative ones count from its end.
struct Indices {
  const void* first = nullptr;
  std::size_t count = 0;
  ValueType type = ValueType::other;  // `other` for no indices

  bool operator==(const Indices&) const = default;
};

// A view whose types are known only at run time.
struct HostView {
  void* first = nullptr;  // the value at [0, 0, ...]
  std::size_t value_bytes = 1;
  std::vector<Axis> axes;  // outermost first
  // Rounding is to nearest, as in PyTorch. Floating-point values never become integers.
  ValueType host_type = ValueType::other;
  ValueType device_type = ValueType::other;
  Indices indices;
  bool writable = true;
};

template <class T, class OnDevice = std::remove_const_t<T>>
struct View : HostView {
  using Value = T;
  using DeviceValue = OnDevice;
};

// Strides count values. One can be negative, or 0 in an input.
template <class T>
View<T> strided(T* first, const std::vector<std::pair<std::size_t, std::ptrdiff_t>>& axes) {
  using Plain = std::remove_const_t<T>;
  View<T> view{{const_cast<Plain*>(first),
                sizeof(T),
                {},
                value_type_of<Plain>,
                value_type_of<Plain>,
                {},
                !std::is_const_v<T>}};
  for (const auto& [length, stride] : axes)
    view.axes.push_back({length, stride * static_cast<std::ptrdiff_t>(sizeof(T))});
  return view;
}

namespace detail {

// Throws `std::invalid_argument` unless the values make whole rows.
std::size_t whole_rows(std::size_t values, std::size_t width);

template <class Values>
concept Viewable = std::ranges::contiguous_range<Values> && std::ranges::borrowed_range<Values>;

}  // namespace detail

// As an output, it scatters. No index may then occur twice.
template <class T, class OnDevice, detail::Viewable Places>
View<T, OnDevice> gathered(View<T, OnDevice> view, Places&& indices) {  // NOLINT(*-std-forward)
  using Index = std::ranges::range_value_t<Places>;
  static_assert(std::is_integral_v<Index> && sizeof(Index) >= 4, "indices have 32 or 64 bits");
  view.indices = {std::data(indices), std::size(indices), value_type_of<Index>};
  return view;
}

template <detail::Viewable Values, detail::Viewable Places>
auto gathered(Values&& rows, std::size_t width, Places&& indices) {  // NOLINT(*-std-forward)
  const auto pitch = static_cast<std::ptrdiff_t>(width);
  return gathered(
      strided(std::data(rows), {{detail::whole_rows(std::size(rows), width), pitch}, {width, 1}}),
      std::forward<Places>(indices));
}

template <class OnDevice, class T, class Before>
View<T, OnDevice> converted(View<T, Before> view) {
  static_assert(value_type_of<OnDevice> != ValueType::other &&
                    value_type_of<std::remove_const_t<T>> != ValueType::other,
                "only integers, __half, __nv_bfloat16, float and double convert");
  view.device_type = value_type_of<OnDevice>;
  return {std::move(view)};
}

template <class OnDevice, detail::Viewable Values>
auto converted(Values&& values) {  // NOLINT(*-std-forward): it is only viewed
  return converted<OnDevice>(strided(std::data(values), {{std::size(values), 1}}));
}

}  // namespace streamlap
