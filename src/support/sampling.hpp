#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

Microseconds host_time(auto&& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::steady_clock::now() - start;
}

// Of an even number, the upper of the middle two, so that the result is one of the samples.
template <class T, class Key = std::identity>
T median(std::vector<T> samples, Key key = {}) {
  const auto middle = samples.begin() + static_cast<std::ptrdiff_t>(samples.size() / 2);
  std::ranges::nth_element(samples, middle, {}, key);
  return *middle;
}

// Three samples, and up to `most` while they fit into `budget`.
auto sample_briefly(auto&& sample, Microseconds budget = std::chrono::milliseconds(10),
                    std::size_t most = 31) {
  const auto deadline = std::chrono::steady_clock::now() + budget;
  std::vector<decltype(sample())> samples;
  while (samples.size() < 3 ||
         (samples.size() < most && std::chrono::steady_clock::now() < deadline)) {
    samples.push_back(sample());
  }
  return samples;
}

// The first call is a warm-up.
auto typical(auto&& sample) {
  sample();
  return median(sample_briefly(sample));
}

}  // namespace streamlap
