#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap {

// As `cudaMalloc` aligns, so that a kernel written for whole arrays works on a chunk.
inline constexpr std::size_t array_alignment = 256;

constexpr std::size_t aligned_size(std::size_t bytes) {
  return (bytes + array_alignment - 1) / array_alignment * array_alignment;
}

// Where chunks live. A device's arena holds the resident arrays, then a slot for each chunk or a
// ring of slots. Where whole chunks are staged, the staging memory has such slots too. Chunks go
// round the devices in turn.
class Layout {
 public:
  // Needs the plan's shape, spec, places and chunks.
  explicit Layout(const Plan& plan);

  [[nodiscard]] std::size_t arena_bytes() const { return arena_.bytes; }
  [[nodiscard]] std::size_t staging_bytes() const { return staging_.bytes; }
  // What the launch sees: one for each array, then the scratch.
  [[nodiscard]] std::vector<Range> views(std::size_t chunk) const;
  // Where the chunk's part of the array is staged, if it is staged whole.
  [[nodiscard]] std::optional<Range> staged(std::size_t chunk, std::size_t array) const;

 private:
  struct Slots {
    std::vector<std::size_t> starts;
    std::size_t bytes = 0;
  };

  [[nodiscard]] bool has_part_in(Space space, std::size_t array) const;
  [[nodiscard]] std::size_t room_for(std::size_t array, Piece piece) const;
  // Of the parts that come before this array's in a slot.
  [[nodiscard]] std::size_t room_before(Space space, std::size_t array, Piece piece) const;
  [[nodiscard]] Slots place_slots(Space space, std::size_t first) const;
  [[nodiscard]] Range part_in(Space space, std::size_t chunk, std::size_t array) const;

  const Plan* plan_;
  bool maps_;
  bool stages_chunks_;
  Slots arena_;
  Slots staging_;
};

}  // namespace streamlap
