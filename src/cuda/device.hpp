#pragma once

#include <cstddef>
#include <optional>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/driver.hpp"
#include "streamlap/detail/support/cores.hpp"
#include "streamlap/errors.hpp"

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

// The caller's own context if it is on this device, whether primary, green or the driver's; else
// the device's primary one.
Context context_of(int device);

// Makes a context current, and then the caller's again.
class ContextScope {
 public:
  explicit ContextScope(Context context) {
    if (context != previous_) use_context(context);
  }
  // NOLINTNEXTLINE(*-exception-escape): only the first call of the driver can throw
  ~ContextScope() {
    if (current_context() != previous_) use_context(previous_);
  }
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

 private:
  Context previous_ = current_context();
};

class DeviceScope : ContextScope {
 public:
  explicit DeviceScope(int device) : ContextScope(context_of(device)) {}
};

// Enters the context that a run belongs to, and gives the stream there that the run has to follow.
// No event can be recorded on a stream of another context, so the host waits for that one.
class CallersOrder {
 public:
  CallersOrder(Context own, cudaStream_t after) : stream_(after) {
    if (Context callers = current_context(); callers != nullptr && callers != own) {
      synchronize_stream(after);
      stream_ = cudaStreamLegacy;
    }
    scope_.emplace(own);
  }

  [[nodiscard]] cudaStream_t stream() const { return stream_; }

 private:
  cudaStream_t stream_;
  std::optional<ContextScope> scope_;
};

// Whether all the stream's work is done. Throws if it has failed.
inline bool is_idle(cudaStream_t stream) {
  const cudaError_t status = cudaStreamQuery(stream);
  if (status != cudaErrorNotReady) check(status, "cudaStreamQuery");
  return status == cudaSuccess;
}

// The same for the work before an event's latest record.
inline bool has_completed(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status != cudaErrorNotReady) check(status, "cudaEventQuery");
  return status == cudaSuccess;
}

// After a fault in a kernel, every call fails.
bool context_is_lost();

// The runtime keeps an error that the caller has long handled, and a launch would get the blame.
inline void forget_old_error() { static_cast<void>(cudaGetLastError()); }

// A launch whose blocks go ahead of other kernels' waiting ones.
struct UrgentLaunch {
  UrgentLaunch(unsigned blocks, unsigned threads, cudaStream_t stream);
  UrgentLaunch(const UrgentLaunch&) = delete;
  UrgentLaunch& operator=(const UrgentLaunch&) = delete;

  cudaLaunchAttribute priority{};
  cudaLaunchConfig_t config{};
};

// What the current device and its driver can do.
struct Capabilities {
  bool batched_copies = false;
  bool reads_pageable_memory = false;  // as fast as pinned memory, so staging gains nothing
  bool registers_read_only = false;
};
Capabilities capabilities();

// The cores on the current device's NUMA node; empty if there is nothing to prefer.
Cores cores_near_device();

// `cudaMemcpyAsync` for ranges that may be registered only in part, which that would refuse.
void copy_in_parts(std::byte* to, const std::byte* from, std::size_t bytes, cudaStream_t stream);

// `limit`, or most of what is free if that is 0.
std::size_t device_memory_or_most(std::size_t limit);

struct OutOfDeviceMemory : Unsupported {
  using Unsupported::Unsupported;
};

// These throw `OutOfDeviceMemory`, with the size needed and the size free.
void require_device_memory(std::size_t bytes);
DeviceBuffer<std::byte> allocate_arena(std::size_t bytes);

}  // namespace streamlap
