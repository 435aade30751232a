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

// A copy whose destination should stay in the cache, where the GPU will read it.
void cached_copy(std::byte* to, const std::byte* from, std::size_t bytes);

// A copy whose destination the CPU will not read soon. It goes past the caches, which saves reading
// each line before it is overwritten.
void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace streamlap
