#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap {

// As `cudaMalloc` aligns, so that a kernel written for whole arrays works on a chunk.
inline constexpr std::size_t array_alignment = 256;

constexpr std::size_t aligned_size(std::size_t bytes) {
  return (bytes + array_alignment - 1) / array_alignment * array_alignment;
}

// Where chunks live. A device's arena holds the resident arrays, then a slot for each chunk or a
// ring of slots. Chunks go round the devices in turn.
class Layout {
 public:
  // Needs the plan's shape, spec and chunks.
  explicit Layout(const Plan& plan);

  [[nodiscard]] std::size_t arena_bytes() const { return arena_bytes_; }
  // One for each array, then the scratch.
  [[nodiscard]] std::vector<Range> views(std::size_t chunk) const;

 private:
  [[nodiscard]] bool maps(const Array& array) const;
  [[nodiscard]] std::size_t room_for(const Array& array, Piece piece) const;
  [[nodiscard]] std::size_t scratch_bytes(Piece piece) const;
  [[nodiscard]] std::size_t slot_bytes(Piece piece) const;

  const Plan* plan_;
  std::vector<std::size_t> slot_of_;
  std::size_t arena_bytes_ = 0;
};

}  // namespace streamlap
