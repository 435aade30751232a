#pragma once

#include <cstddef>
#include <cstdint>

namespace streamlap {

// The GPU may begin a slot once `*ready >= ready_value`, which is at once if that is 0. When it has
// finished, it stores `done_value` in the slot's `done`.
struct SlotOrder {
  const std::uint64_t* ready = nullptr;
  std::uint64_t ready_value = 0;
  std::uint64_t done_value = 0;
  // The slot's copy, if a kernel carries it.
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  std::uint64_t bytes = 0;
};

// What the host and the GPU tell each other about one slot, in pinned memory. Each writer has a
// cache line of its own.
struct SlotSignals {
  alignas(64) SlotOrder order;
  alignas(64) std::uint64_t filled = 0;
  alignas(64) std::uint64_t done = 0;
};

}  // namespace streamlap
