#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "streamlap/detail/support/cores.hpp"

namespace streamlap {

// Calls `work(begin, end)` on all cores, for runs that together cover [0, count). `least` is the
// shortest run worth a thread.
void in_parallel(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work,
                 std::size_t least = std::size_t{1} << 18U);

void parallel_copy(std::span<std::byte> to, std::span<const std::byte> from);
void parallel_fill(std::span<std::byte> bytes, std::byte value);

}  // namespace streamlap
