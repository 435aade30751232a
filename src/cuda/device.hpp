#pragma once

#include <cstddef>
#include <cstdint>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/cores.hpp"

namespace streamlap {

inline int current_device() {
  int device = 0;
  check(cudaGetDevice(&device), "cudaGetDevice");
  return device;
}

inline void use_device(int device) { check(cudaSetDevice(device), "cudaSetDevice"); }

inline void synchronize_device() { check(cudaDeviceSynchronize(), "cudaDeviceSynchronize"); }

inline int device_attribute(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, current_device()), "cudaDeviceGetAttribute");
  return value;
}

inline cudaDeviceProp device_properties() {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, current_device()), "cudaGetDeviceProperties");
  return properties;
}

inline std::size_t free_device_bytes() {
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  return free;
}

// Gives the caller its current device back.
class DeviceScope {
 public:
  explicit DeviceScope(int device) : previous_(current_device()) { use_device(device); }
  ~DeviceScope() { cudaSetDevice(previous_); }
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;

 private:
  int previous_;
};

// The runtime keeps an error that the caller has long handled, and a launch would get the blame.
inline void forget_old_error() { static_cast<void>(cudaGetLastError()); }

// What the current device and its driver can do.
struct Capabilities {
  bool batched_copies = false;
  bool reads_pageable_memory = false;  // as fast as pinned memory, so staging gains nothing
  bool registers_read_only = false;
};
Capabilities capabilities();

// The cores on the current device's NUMA node; empty if there is nothing to prefer.
Cores cores_near_device();

enum class Location : std::uint8_t { ordinary, pinned, device, other_device };

// Memory that is only partly pinned counts as ordinary.
Location locate(const std::byte* begin, std::size_t bytes);

// Tells an allocation from a later one at the same address. 0 for memory that CUDA does not know.
unsigned long long allocation_id(const void* pointer);

// `limit`, or most of what is free if that is 0.
std::size_t device_memory_or_most(std::size_t limit);

// These throw `Unsupported`, with the size needed and the size free.
void require_device_memory(std::size_t bytes);
DeviceBuffer<std::byte> allocate_arena(std::size_t bytes);

}  // namespace streamlap
