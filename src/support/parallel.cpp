#include "streamlap/detail/support/parallel.hpp"

#include <algorithm>
#include <cstring>
#include <future>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

void in_parallel(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work,
                 std::size_t least) {
  if (count == 0) return;
  const std::size_t workers = std::clamp<std::size_t>(count / least, 1, usable_cores());
  const auto start = [&](std::size_t worker) {
    return (worker * (count / workers)) + std::min(worker, count % workers);
  };
  std::vector<std::future<void>> others;
  for (std::size_t worker = 1; worker < workers; ++worker) {
    others.push_back(
        std::async(std::launch::async, std::cref(work), start(worker), start(worker + 1)));
  }
  work(0, start(1));
  for (std::future<void>& other : others) other.get();
}

void parallel_copy(std::span<std::byte> to, std::span<const std::byte> from) {
  in_parallel(
      to.size(),
      [&](std::size_t begin, std::size_t end) {
        std::memcpy(&to[begin], &from[begin], end - begin);
      },
      4 * mebi);
}

void parallel_fill(std::span<std::byte> bytes, std::byte value) {
  in_parallel(
      bytes.size(),
      [&](std::size_t begin, std::size_t end) {
        std::memset(&bytes[begin], static_cast<int>(value), end - begin);
      },
      4 * mebi);
}

}  // namespace streamlap
