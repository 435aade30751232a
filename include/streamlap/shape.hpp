#pragma once

#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

namespace streamlap {

enum class Role : std::uint8_t {
  in,
  out,
  in_out,
  shared,   // read whole by every chunk
  partial,  // a result for each chunk, which `finish` combines
  carried,  // uploaded once, then advanced by one chunk after the other
};

struct Array {
  std::string name;
  Role role = Role::in;
  // Of one item. Of the whole array if it is shared or carried, and of one chunk's if partial.
  std::size_t bytes = 0;
  // Items that a chunk reads on each side of its own.
  std::size_t halo = 0;

  bool operator==(const Array&) const = default;
};

// All that a schedule knows of a workload. Chunks are runs of whole items.
struct Shape {
  std::size_t items = 0;
  std::vector<Array> arrays;
  std::size_t scratch_per_item = 0;
  std::size_t scratch_per_chunk = 0;
  // Such a launch is timed without a gate and never captured into a graph.
  bool waits_on_host = false;
  // Whether the launch may be given mapped host memory.
  bool mappable = true;

  bool operator==(const Shape&) const = default;
};

inline bool goes_up(Role role) { return role != Role::out && role != Role::partial; }
inline bool comes_down(Role role) {
  return role == Role::out || role == Role::in_out || role == Role::partial;
}
inline bool is_partitioned(Role role) {
  return role == Role::in || role == Role::out || role == Role::in_out;
}
inline bool stays_resident(Role role) { return role == Role::shared || role == Role::carried; }

bool has_role(const Shape& shape, Role role);
std::size_t host_bytes(const Shape& shape, const Array& array, std::size_t chunks = 1);

// The problem's own bytes, without the halos that chunks repeat.
std::size_t bytes_up(const Shape& shape);
std::size_t bytes_down(const Shape& shape);

// Throws `std::invalid_argument`, naming the array at fault.
void validate(const Shape& shape);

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
