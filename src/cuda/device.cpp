#include "streamlap/detail/cuda/device.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

[[noreturn]] void refuse(std::size_t bytes) {
  throw OutOfDeviceMemory(fmt::format("needs {} of device memory, and {} is free",
                                      format_bytes(bytes), format_bytes(free_device_bytes())));
}

constexpr int first_driver_with_batches = 12080;

}  // namespace

UrgentLaunch::UrgentLaunch(unsigned blocks, unsigned threads, cudaStream_t stream) {
  static const int highest = [] {
    int least = 0;
    int greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "cudaDeviceGetStreamPriorityRange");
    return greatest;
  }();
  priority.id = cudaLaunchAttributePriority;
  priority.val.priority = highest;
  config.gridDim = blocks;
  config.blockDim = threads;
  config.stream = stream;
  config.attrs = &priority;
  config.numAttrs = 1;
}

Capabilities capabilities() {
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "cudaDriverGetVersion");
  // Under WSL2, where registered memory has another address, a batch can lose the context.
  return {.batched_copies = driver >= first_driver_with_batches &&
                            device_attribute(cudaDevAttrCanUseHostPointerForRegisteredMem) != 0,
          .reads_pageable_memory =
              device_attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables) != 0,
          .registers_read_only = device_attribute(cudaDevAttrHostRegisterReadOnlySupported) != 0};
}

Cores cores_near_device() {
  std::array<char, 32> address{};
  check(cudaDeviceGetPCIBusId(address.data(), address.size(), current_device()),
        "cudaDeviceGetPCIBusId");
  return cores_near(address.data());
}

Context context_of(int device) {
  const int previous_device = current_device();
  Context previous = current_context();
  if (previous != nullptr && previous_device == device) return previous;
  use_device(device);
  Context primary = current_context();
  if (previous != nullptr) {
    use_context(previous);
  } else {
    use_device(previous_device);
  }
  return primary;
}

bool context_is_lost() {
  const bool lost = cudaStreamSynchronize(cudaStreamPerThread) != cudaSuccess;
  forget_old_error();
  return lost;
}

void copy_in_parts(std::byte* to, const std::byte* from, std::size_t bytes, cudaStream_t stream) {
  // Asking where ranges end would add a tenth to a small copy's time.
  const cudaError_t status = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream);
  if (status != cudaErrorInvalidValue) return check(status, "cudaMemcpyAsync");
  forget_old_error();
  for (std::size_t done = 0, run = 0; done < bytes; done += run) {
    run = bytes - done;
    // The driver goes by a range's first byte.
    for (const std::byte* first : {static_cast<const std::byte*>(to) + done, from + done}) {
      const Allocation known = allocation_at(first);
      if (known.type == cudaMemoryTypeHost) run = std::min<std::size_t>(run, known.end - first);
    }
    copy_async(to + done, from + done, run, cudaMemcpyDefault, stream);
  }
}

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
