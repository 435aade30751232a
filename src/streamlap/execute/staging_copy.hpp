#pragma once

#include <cstddef>

namespace streamlap {

// A copy whose destination the CPU will not read soon. It goes past the caches, which saves reading
// each line before it is overwritten.
void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes);

}  // namespace streamlap
