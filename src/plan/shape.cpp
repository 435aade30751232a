#include "streamlap/shape.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/spec.hpp"

namespace streamlap {
namespace {

// Far past any memory, and far enough from 2^64 that sums of sizes cannot wrap round.
constexpr std::size_t largest_array_bytes = std::size_t{1} << 56U;

std::size_t total_bytes(const Shape& shape, bool (*travels)(Role)) {
  std::size_t total = 0;
  for (const Array& array : shape.arrays) {
    if (travels(array.role)) total += host_bytes(shape, array);
  }
  return total;
}

std::size_t max_entries(const Shape& shape, const Array& array) {
  if (stays_resident(array.role)) return 1;
  return array.role == Role::partial ? std::min(shape.items, most_chunks) : shape.items;
}

}  // namespace

bool has_role(const Shape& shape, Role role) {
  return std::ranges::find(shape.arrays, role, &Array::role) != shape.arrays.end();
}

bool carries_state(const Shape& shape) {
  return std::ranges::any_of(shape.arrays, is_carried, &Array::role);
}

std::size_t host_bytes(const Shape& shape, const Array& array, std::size_t chunks) {
  if (stays_resident(array.role)) return array.bytes;
  return array.bytes * (array.role == Role::partial ? chunks : shape.items);
}

std::size_t bytes_up(const Shape& shape) { return total_bytes(shape, goes_up); }
std::size_t bytes_down(const Shape& shape) { return total_bytes(shape, comes_down); }

std::size_t bytes_per_item(const Shape& shape) {
  std::size_t bytes = shape.scratch_per_item;
  for (const Array& array : shape.arrays) {
    if (is_partitioned(array.role) || array.role == Role::packed) bytes += array.bytes;
  }
  return std::max<std::size_t>(bytes, 1);
}

void validate(const Shape& shape) {
  if (shape.items == 0) throw std::invalid_argument("a workload needs at least one item");
  if (shape.batch == 0 || shape.batch > largest_array_bytes)
    throw std::invalid_argument("a batch has 1 to 2^56 items");
  if (shape.arrays.empty()) throw std::invalid_argument("a workload needs at least one array");
  for (const Array& array : shape.arrays) {
    const auto refuse = [&](const char* fault) {
      throw std::invalid_argument(fmt::format("array '{}' {}", array.name, fault));
    };
    if (array.bytes == 0) refuse("has no bytes");
    if (array.halo > 0 && array.role != Role::in)
      refuse("has a halo, which only an input can have");
    if (array.pitched && !is_partitioned(array.role)) refuse("is pitched, and has no rows");
    if (array.value_bytes == 0 || array.bytes % array.value_bytes != 0) {
      refuse("has items that are not a whole number of values");
    }
    if (array.bytes > largest_array_bytes / max_entries(shape, array)) {
      refuse("is larger than 64 PiB");
    }
  }
  if (shape.scratch_per_chunk > largest_array_bytes ||
      shape.scratch_per_item > largest_array_bytes / shape.items) {
    throw std::invalid_argument("the scratch is larger than 64 PiB");
  }
}

}  // namespace streamlap
