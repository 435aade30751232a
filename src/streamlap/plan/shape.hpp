#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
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

}  // namespace streamlap
