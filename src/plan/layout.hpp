#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap {

// Where chunks live. A device's arena holds the resident arrays, then a slot for each chunk or a
// ring of slots. Chunks go round the devices in turn.
class Layout {
 public:
  // Needs the plan's shape, spec, places and chunks.
  explicit Layout(const Plan& plan);

  [[nodiscard]] std::size_t arena_bytes() const { return arena_bytes_; }
  // The most that one launch needs of a staging ring.
  [[nodiscard]] std::size_t staged_launch_bytes() const;
  // What the launch sees: one for each array, then the scratch.
  [[nodiscard]] std::vector<Range> views(std::size_t chunk) const;

 private:
  [[nodiscard]] bool has_part_in_slot(std::size_t array) const;
  [[nodiscard]] std::size_t room_for(std::size_t array, Piece piece) const;
  // Of the parts that come before this array's in a slot.
  [[nodiscard]] std::size_t room_before(std::size_t array, Piece piece) const;
  [[nodiscard]] std::size_t resident_before(std::size_t array) const;

  const Plan* plan_;
  // For each array, whether the launch works on it outside the arena.
  std::vector<bool> direct_;
  std::vector<std::size_t> slot_starts_;
  std::size_t arena_bytes_ = 0;
};

}  // namespace streamlap
