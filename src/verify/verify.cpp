#include "streamlap/verify.hpp"

#include <algorithm>
#include <mutex>

#include <fmt/format.h>

#include "streamlap/detail/support/parallel.hpp"

namespace streamlap {

WrongResult::WrongResult(std::string_view array, std::size_t index, double actual, double expected)
    : std::runtime_error(fmt::format("wrong result at index {} of '{}': {}, where {} was expected",
                                     index, array, actual, expected)) {}

std::size_t first_wrong(std::size_t count,
                        const std::function<std::size_t(std::size_t, std::size_t)>& scan) {
  std::mutex mutex;
  std::size_t first = count;
  in_parallel(count, [&](std::size_t begin, std::size_t end) {
    const std::size_t wrong = scan(begin, end);
    const std::scoped_lock lock(mutex);
    if (wrong != end) first = std::min(first, wrong);
  });
  return first;
}

}  // namespace streamlap
