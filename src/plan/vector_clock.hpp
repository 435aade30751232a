#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace streamlap {

// For each lane, one more than the latest of its steps that is known to be complete.
using VectorClock = std::vector<std::uint32_t>;

inline void advance(VectorClock& clock, const VectorClock& other) {
  std::ranges::transform(clock, other, clock.begin(),
                         [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
}

}  // namespace streamlap
