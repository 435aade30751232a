#pragma once

#include <cstddef>
#include <cstdint>

#include "streamlap/detail/plan/values.hpp"

namespace streamlap {

// What the 16-bit lanes of a slot's words hold; see narrowing.hpp.
struct alignas(16) Lanes {
  static constexpr unsigned count = 4;
  static constexpr unsigned all = (1U << count) - 1;

  std::uint64_t base = 0;  // has the lanes that do not vary
  unsigned varying = all;  // a bit for each

  [[nodiscard]] STREAMLAP_INLINE bool varies(unsigned lane) const {
    return ((varying >> lane) & 1U) != 0;
  }
  [[nodiscard]] STREAMLAP_INLINE bool is_narrow() const { return varying != all; }
};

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
  bool narrows = false;  // the slot's `lanes` then say what it holds
};

// What the host and the GPU tell each other about one slot, in pinned memory. Each writer has a
// cache line of its own.
struct SlotSignals {
  alignas(64) SlotOrder order;
  alignas(64) std::uint64_t filled = 0;
  Lanes lanes;
  alignas(64) std::uint64_t done = 0;
};

}  // namespace streamlap
