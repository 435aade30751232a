#pragma once

#include <cstddef>

#include "streamlap/cuda/buffer.hpp"

namespace streamlap {

// `limit`, or most of what is free if that is 0.
std::size_t device_memory_or_most(std::size_t limit);

// These throw `Unsupported`, with the size needed and the size free.
void require_device_memory(std::size_t bytes);
DeviceBuffer<std::byte> allocate_arena(std::size_t bytes);

}  // namespace streamlap
