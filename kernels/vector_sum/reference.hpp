#pragma once

#include <cstdint>

namespace streamlap::kernels {

// `count` rounds of c = c * multiplier + addend, modulo 2^32.
struct Rounds {
  std::uint32_t count = 0;
  std::uint32_t multiplier = 1664525;
  std::uint32_t addend = 1013904223;
};

class SumReference {
 public:
  // Rounds compose to one affine map, so checking costs the same for any number of them.
  explicit SumReference(Rounds rounds) {
    for (; rounds.count != 0; rounds.count /= 2) {
      if (rounds.count % 2 != 0) {
        multiplier_ *= rounds.multiplier;
        addend_ = (addend_ * rounds.multiplier) + rounds.addend;
      }
      rounds.addend *= rounds.multiplier + 1;
      rounds.multiplier *= rounds.multiplier;
    }
  }

  std::uint32_t operator()(std::uint32_t a, std::uint32_t b) const {
    return ((a + b) * multiplier_) + addend_;
  }

 private:
  std::uint32_t multiplier_ = 1;
  std::uint32_t addend_ = 0;
};

}  // namespace streamlap::kernels
