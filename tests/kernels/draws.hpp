#pragma once

#include <cmath>
#include <cstddef>
#include <initializer_list>

#include "kernels/noise.hpp"

namespace streamlap::testing {

// Random sizes that are the same on every run.
class Draws {
 public:
  // From 1 on, with each order of magnitude as likely as the next.
  std::size_t up_to(std::size_t most) {
    return std::llround(std::pow(static_cast<double>(most), (kernels::noise(0, drawn_++) + 1) / 2));
  }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[kernels::noise_bits(0, drawn_++) % choices.size()];
  }

 private:
  std::size_t drawn_ = 0;
};

}  // namespace streamlap::testing
