#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/shape.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

// The order in which staging walks a view, and where each value belongs on the device.
struct ViewLayout {
  struct Step {
    std::size_t length = 0;
    std::ptrdiff_t host = 0;    // bytes
    std::ptrdiff_t device = 0;  // values

    bool operator==(const Step&) const = default;
  };

  // Outermost first, with neighbours joined where they can be. With indices, the first is theirs.
  std::vector<Step> axes;
  std::size_t first_place = 0;  // on the device, in values
  std::size_t host_bytes = 1;   // of a value
  std::size_t slot_bytes = 1;
  ValueType host_type = ValueType::other;
  ValueType slot_type = ValueType::other;
  Indices indices;
  std::size_t first_index = 0;
  std::size_t indexed_rows = 0;
  std::vector<std::size_t> shape;  // as the caller gave it, for errors

  [[nodiscard]] bool is_indexed() const { return indices.type != ValueType::other; }
  [[nodiscard]] bool is_dense() const {
    return !is_indexed() && axes.size() == 1 && std::cmp_equal(axes.front().host, host_bytes);
  }
  [[nodiscard]] bool converts() const { return host_type != slot_type; }
  [[nodiscard]] HostArray index_bytes() const {
    return std::span(static_cast<const std::byte*>(indices.first),
                     indices.count * size_of(indices.type));
  }
  // The row that an index picks. Throws `std::out_of_range`.
  [[nodiscard]] std::size_t row(std::size_t number) const {
    const std::size_t found = unchecked_row(number);
    if (found >= indexed_rows) refuse_index(number);
    return found;
  }
  [[nodiscard]] std::size_t unchecked_row(std::size_t number) const {
    const std::size_t at = first_index + number;
    const auto from_end = [&](std::int64_t index) {
      return index + (index < 0 ? indexed_rows : 0);
    };
    switch (indices.type) {
      case ValueType::int32: return from_end(static_cast<const std::int32_t*>(indices.first)[at]);
      case ValueType::int64: return from_end(static_cast<const std::int64_t*>(indices.first)[at]);
      case ValueType::uint32: return static_cast<const std::uint32_t*>(indices.first)[at];
      default: return static_cast<const std::uint64_t*>(indices.first)[at];
    }
  }
  // Such as "[3, 7]", for the value that has `walked` before it.
  [[nodiscard]] std::string place_of(std::size_t walked) const;

  bool operator==(const ViewLayout&) const = default;

 private:
  [[noreturn]] void refuse_index(std::size_t number) const;
};

std::string_view name_of(ValueType type);

// Part of a view, as it crosses PCIe when a kernel at the far end puts its values in their places.
// That spares the host a transpose, and PCIe the bytes that widening adds.
struct Rearranged {
  HostArray host;  // its layout has the places
  Piece bytes;     // of the part that it stands for
  ValueType device_type = ValueType::other;
};
inline constexpr std::size_t max_rearranged_axes = 8;

// Empty if the host does as well by itself. What it leaves at the part's ends is less than a row.
std::optional<Rearranged> rearranged(const HostArray& part, bool upload);

// What stands against using a view in this way, or else nothing. It reads none of its memory.
std::string view_fault(const HostArray& array, bool is_read, bool is_written);

// Throws `std::out_of_range`, or `std::invalid_argument` for a row that is picked twice.
void require_distinct_rows(const ViewLayout& layout);

}  // namespace streamlap
