#pragma once

#include <cstddef>

namespace streamlap {

// Throws `Unsupported`, with both sizes, unless this much more can be had. Linux would grant it and
// then kill the process.
void require_host_memory(std::size_t bytes);

}  // namespace streamlap
