#include "streamlap/detail/cuda/device.hpp"

#include <array>

#include <cudaTypedefs.h>
#include <fmt/format.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

[[noreturn]] void refuse(std::size_t bytes) {
  throw Unsupported(fmt::format("needs {} of device memory, and {} is free", format_bytes(bytes),
                                format_bytes(free_device_bytes())));
}

constexpr int first_driver_with_batches = 12080;

// Through the runtime, so that programs need not link the driver's library.
PFN_cuPointerGetAttribute_v4000 pointer_attribute_function() {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion("cuPointerGetAttribute", &function, 12000,
                                         cudaEnableDefault, nullptr),
        "cudaGetDriverEntryPointByVersion");
  if (function == nullptr) throw Unsupported("the driver has no cuPointerGetAttribute");
  return reinterpret_cast<PFN_cuPointerGetAttribute_v4000>(function);
}

}  // namespace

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

Location locate(const std::byte* begin, std::size_t bytes) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, begin), "cudaPointerGetAttributes");
  if (attributes.type == cudaMemoryTypeDevice) {
    return attributes.device == current_device() ? Location::device : Location::other_device;
  }
  const bool pinned = attributes.type == cudaMemoryTypeHost && attributes.devicePointer == begin &&
                      (bytes <= 1 || is_pinned(begin + bytes - 1));
  return pinned ? Location::pinned : Location::ordinary;
}

unsigned long long allocation_id(const void* pointer) {
  static const auto get_attribute = pointer_attribute_function();
  unsigned long long id = 0;
  const CUresult result =
      get_attribute(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, reinterpret_cast<CUdeviceptr>(pointer));
  return result == CUDA_SUCCESS ? id + 1 : 0;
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
