#include "streamlap/execute/parallel.hpp"

#include <algorithm>
#include <cstring>

#include <sched.h>

#include "streamlap/execute/worker_pool.hpp"
#include "streamlap/plan/partition.hpp"
#include "streamlap/plan/units.hpp"

namespace streamlap {

std::size_t usable_cores() {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof(cores), &cores);
  return std::max(1, CPU_COUNT(&cores));
}

void in_parallel(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work,
                 std::size_t least) {
  if (count == 0) return;
  const auto pieces = partition(count, std::clamp<std::size_t>(count / least, 1, usable_cores()));
  WorkerPool(pieces.size()).run([&](std::size_t worker) {
    work(pieces[worker].offset, pieces[worker].offset + pieces[worker].count);
  });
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
