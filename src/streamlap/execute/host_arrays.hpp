#pragma once

#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "streamlap/plan/shape.hpp"

namespace streamlap {

// A view of one of the caller's arrays. Any contiguous container converts to it.
class HostArray {
 public:
  template <std::ranges::contiguous_range Values>
    requires std::ranges::borrowed_range<Values>
  HostArray(Values&& values)  // NOLINT(*-explicit-*, *-std-forward): a view, written as {x, y}
      : data_(static_cast<std::byte*>(
            const_cast<void*>(static_cast<const void*>(std::ranges::data(values))))),
        bytes_(std::ranges::size(values) * sizeof(std::ranges::range_value_t<Values>)),
        writable_(
            !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Values>>>) {}

  [[nodiscard]] std::byte* data() const { return data_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool writable() const { return writable_; }

  template <class T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T*>(data_), bytes_ / sizeof(T)};
  }

  bool operator==(const HostArray&) const = default;

 private:
  std::byte* data_;
  std::size_t bytes_;
  bool writable_;
};

// One for each array of the shape, in its order. Callers leave out the partial arrays: their length
// depends on the plan, so the executor owns them.
using HostArrays = std::vector<HostArray>;

// The declarations that a caller's `HostArrays` answer to.
std::vector<Array> callers_arrays(const Shape& shape);

// Throws `std::invalid_argument` for a missing array, a wrong length or a constant output.
void require_match(const Shape& shape, const HostArrays& arrays);

}  // namespace streamlap
