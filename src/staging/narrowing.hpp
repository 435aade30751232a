#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "streamlap/detail/staging/slot_signals.hpp"

// Lossless narrowing, which knows no types. A slot's bytes are taken as 64-bit words of four 16-bit
// lanes. A lane that is the same in all of them is sent once, and each other lane as a plane:
//
//   int64 ids    0000 0000 0000 01f4   0000 0000 0000 c350   ...
//   in the slot  01f4 c350 ...         with Lanes{.varying = 0b0001}
//
// The kernel that carries the slot puts the words together again.
namespace streamlap {

// Only slots of a multiple of this are narrowed.
inline constexpr std::size_t narrowing_unit = 512;

// Leaves the slot's content open if all lanes vary, which its first few words mostly show.
Lanes narrow(std::span<std::byte> slot, const std::byte* from);

// From a few places of the array.
bool seems_narrow(std::span<const std::byte> bytes);

}  // namespace streamlap
