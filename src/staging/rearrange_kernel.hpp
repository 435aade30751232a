#pragma once

#include <cstddef>

#include <cuda_runtime_api.h>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/detail/plan/view_layout.hpp"

namespace streamlap {

// A slot whose values lie in the order of the host's memory, and perhaps in a narrower type than
// the device's.
struct Rearrangement {
  struct Axis {
    std::size_t length;
    std::ptrdiff_t stride;  // on the device, in values
  };

  std::byte* device = nullptr;
  std::byte* staged = nullptr;
  std::size_t first = 0;  // values of the walk before this slot's
  std::size_t count = 0;
  std::size_t slot_bytes = 1;  // of a value: 1, 2, 4, 8 or 16
  ValueType slot_type = ValueType::other;
  ValueType device_type = ValueType::other;
  bool upload = false;
  unsigned rank = 0;
  Axis axes[max_rearranged_axes]{};
  std::ptrdiff_t first_place = 0;

  // On the device, of the slot's value with this number.
  [[nodiscard]] STREAMLAP_INLINE std::ptrdiff_t place(std::size_t number) const {
    std::ptrdiff_t found = first_place;
    number += first;
    for (unsigned axis = rank - 1; axis != 0; --axis) {
      const std::size_t outer = number / axes[axis].length;
      found +=
          static_cast<std::ptrdiff_t>(number - (outer * axes[axis].length)) * axes[axis].stride;
      number = outer;
    }
    return found + (static_cast<std::ptrdiff_t>(number) * axes[0].stride);
  }

  // Moves that value between the device and `own`, which stands for its place in the slot.
  STREAMLAP_INLINE void move(std::size_t number, void* own) const {
    const std::ptrdiff_t at = place(number);
    if (slot_type != device_type) return widen(at, own);
    switch (slot_bytes) {
      case 1: return move_as<std::uint8_t>(at, own);
      case 2: return move_as<std::uint16_t>(at, own);
      case 4: return move_as<std::uint32_t>(at, own);
      case 8: return move_as<std::uint64_t>(at, own);
      default: return move_as<uint4>(at, own);
    }
  }

 private:
  template <class T>
  STREAMLAP_INLINE void move_as(std::ptrdiff_t at, void* own) const {
    T& placed = reinterpret_cast<T*>(device)[at];
    if (upload) {
      placed = *static_cast<T*>(own);
    } else {
      *static_cast<T*>(own) = placed;
    }
  }

  STREAMLAP_INLINE void widen(std::ptrdiff_t at, const void* own) const {
    with_type(slot_type, [&](auto from) {
      using From = decltype(from);
      with_type(device_type, [&](auto to) {
        using To = decltype(to);
        if constexpr (sizeof(To) > sizeof(From))
          reinterpret_cast<To*>(device)[at] = convert<To>(*static_cast<const From*>(own));
      });
    });
  }
};

// The slot has to begin at a multiple of 16 bytes, and have room up to the next after its end.
void rearrange(const Rearrangement& slot, cudaStream_t stream);

}  // namespace streamlap
