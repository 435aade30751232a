#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace streamlap {

// Where chunks halve: towards the end, towards the start, or towards both.
enum class Taper : std::uint8_t { even, falling, rising, peaked };

struct Piece {
  std::size_t offset = 0;
  std::size_t count = 0;
};

// Consecutive pieces, none empty: `chunks` of them, or one an item if there are fewer items.
// They begin at multiples of `grain`, a power of two, as far as that leaves them in proportion.
std::vector<Piece> partition(std::size_t items, std::size_t chunks, Taper taper = Taper::even,
                             std::size_t grain = 1);

}  // namespace streamlap
