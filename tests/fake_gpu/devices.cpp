// What the cards say about themselves.
#include <cstdio>

#include "tests/fake_gpu/runtime.hpp"

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

namespace {

// A small card, so that what is sized by it stays cheap.
cudaDeviceProp properties_of(int device) {
  const Machine& machine = runtime().machine;
  cudaDeviceProp card{.name = "Fake GPU"};
  card.totalGlobalMem = machine.device_memory;
  card.major = 9;
  card.multiProcessorCount = 4;
  card.asyncEngineCount = 2;
  card.l2CacheSize = 1 << 20;
  card.memoryBusWidth = 256;
  card.warpSize = 32;
  card.maxThreadsPerBlock = 1024;
  card.maxThreadsPerMultiProcessor = 2048;
  card.regsPerBlock = card.regsPerMultiprocessor = 1 << 16;
  card.sharedMemPerBlock = 48 << 10;
  card.sharedMemPerBlockOptin = card.sharedMemPerMultiprocessor = 64 << 10;
  card.pciBusID = device + 1;
  card.canMapHostMemory = card.concurrentKernels = card.unifiedAddressing = 1;
  card.hostRegisterSupported = card.hostRegisterReadOnlySupported = 1;
  card.canUseHostPointerForRegisteredMem = machine.wsl2 ? 0 : 1;
  card.pageableMemoryAccess = card.pageableMemoryAccessUsesHostPageTables =
      machine.coherent_pageable_memory ? 1 : 0;
  return card;
}

int attribute_of(const cudaDeviceProp& card, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrAsyncEngineCount: return card.asyncEngineCount;
    case cudaDevAttrCanMapHostMemory: return card.canMapHostMemory;
    case cudaDevAttrCanUseHostPointerForRegisteredMem:
      return card.canUseHostPointerForRegisteredMem;
    case cudaDevAttrClockRate:
    case cudaDevAttrMemoryClockRate: return 1'000'000;
    case cudaDevAttrComputeCapabilityMajor: return card.major;
    case cudaDevAttrConcurrentKernels: return card.concurrentKernels;
    case cudaDevAttrGlobalMemoryBusWidth: return card.memoryBusWidth;
    case cudaDevAttrHostNumaId: return -1;
    case cudaDevAttrHostRegisterReadOnlySupported:
    case cudaDevAttrHostRegisterSupported: return card.hostRegisterSupported;
    case cudaDevAttrL2CacheSize: return card.l2CacheSize;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return static_cast<int>(card.sharedMemPerBlockOptin);
    case cudaDevAttrMaxThreadsPerBlock: return card.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return card.maxThreadsPerMultiProcessor;
    case cudaDevAttrMultiProcessorCount: return card.multiProcessorCount;
    case cudaDevAttrPageableMemoryAccess:
    case cudaDevAttrPageableMemoryAccessUsesHostPageTables: return card.pageableMemoryAccess;
    case cudaDevAttrPciBusId: return card.pciBusID;
    case cudaDevAttrUnifiedAddressing: return card.unifiedAddressing;
    default: return 0;
  }
}

// These need no context, and so work after it is lost.
cudaError_t ask(std::string_view name, int device, const std::function<void()>& answer) {
  return Call(name).without_context([&] {
    if (runtime().machine.devices == 0) return cudaErrorNoDevice;
    if (device < 0 || device >= runtime().machine.devices) return cudaErrorInvalidDevice;
    answer();
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 0;
  return ask(__func__, 0, [&] { *count = runtime().machine.devices; });
}

cudaError_t cudaGetDevice(int* device) {
  return ask(__func__, 0, [&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return ask(__func__, device, [&] { current_context() = current_device() = device; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return ask("cudaGetDeviceProperties", device, [&] { *properties = properties_of(device); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return ask(__func__, device, [&] { *value = attribute_of(properties_of(device), attribute); });
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  return ask(__func__, device, [&] { std::snprintf(id, length, "FFFF:%02X:00.0", device + 1); });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return ask(__func__, 0, [&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = -5;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  return ask(__func__, 0, [&] { *version = runtime().machine.driver_version; });
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return ask(__func__, 0, [&] { *version = CUDART_VERSION; });
}
