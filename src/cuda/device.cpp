#include "streamlap/detail/cuda/device.hpp"

#include <fmt/format.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

[[noreturn]] void refuse(std::size_t bytes) {
  throw Unsupported(fmt::format("needs {} of device memory, and {} is free", format_bytes(bytes),
                                format_bytes(free_device_bytes())));
}

}  // namespace

std::size_t device_memory_or_most(std::size_t limit) {
  return limit != 0 ? limit : free_device_bytes() / 8 * 7;
}

void require_device_memory(std::size_t bytes) {
  if (bytes > free_device_bytes()) refuse(bytes);
}

DeviceBuffer<std::byte> allocate_arena(std::size_t bytes) try {
  return DeviceBuffer<std::byte>(bytes);
} catch (const CudaError& error) {
  if (error.status() != cudaErrorMemoryAllocation) throw;
  refuse(bytes);
}

}  // namespace streamlap
