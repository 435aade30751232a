#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <span>
#include <stdexcept>
#include <string_view>

namespace streamlap {

struct WrongResult : std::runtime_error {
  WrongResult(std::string_view array, std::size_t index, double actual, double expected);
};

// The lowest index that `scan(begin, end)` returns for any run of [0, count), on all cores. A scan
// returns `end` if its run is right; so does this.
std::size_t first_wrong(std::size_t count,
                        const std::function<std::size_t(std::size_t, std::size_t)>& scan);

// Throws `WrongResult` for the first value that is not within `tolerance` of `expected(index)`.
// NaN is within no tolerance. `first_index` is where `actual` begins in its array.
template <class T>
void expect_values(std::string_view array, std::span<T> actual, auto expected, double tolerance = 0,
                   std::size_t first_index = 0) {
  const auto matches = [&](std::size_t index) {
    const auto wanted = expected(index);
    return actual[index] == wanted ||
           (tolerance > 0 && std::abs(static_cast<double>(actual[index]) -
                                      static_cast<double>(wanted)) <= tolerance);
  };
  const std::size_t wrong = first_wrong(actual.size(), [&](std::size_t begin, std::size_t end) {
    while (begin < end && matches(begin)) ++begin;
    return begin;
  });
  if (wrong == actual.size()) return;
  throw WrongResult(array, first_index + wrong, static_cast<double>(actual[wrong]),
                    static_cast<double>(expected(wrong)));
}

}  // namespace streamlap
