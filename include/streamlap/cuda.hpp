#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

#include <cuda_runtime_api.h>

#include "streamlap/units.hpp"

// Owners of CUDA's handles, and checked calls. A failed call throws `CudaError`; destructors never
// throw.
namespace streamlap {

// A CUDA call failed. The text names the call and the error.
class CudaError : public std::runtime_error {
 public:
  CudaError(cudaError_t status, std::string_view action)
      : std::runtime_error(std::string(action) + ": " + cudaGetErrorString(status) + " (" +
                           cudaGetErrorName(status) + ")"),
        status_(status) {}

  [[nodiscard]] cudaError_t status() const { return status_; }

 private:
  cudaError_t status_;
};

inline void check(cudaError_t status, std::string_view action) {
  if (status == cudaSuccess) return;
  // The runtime remembers the error, and the next launch check would be blamed for it.
  static_cast<void>(cudaGetLastError());
  throw CudaError(status, action);
}

inline void check_launch(std::string_view kernel) { check(cudaGetLastError(), kernel); }

// Destructors cannot report a failure. One that matters is sticky, and the next call throws it.
template <auto destroy>
struct Release {
  void operator()(auto* handle) const noexcept {
    if (destroy(handle) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }
};

template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release<destroy>>;

// On the current device.
struct DeviceMemory {
  static constexpr std::string_view name = "device";
  static cudaError_t allocate(void** pointer, std::size_t bytes) {
    return cudaMalloc(pointer, bytes);
  }
  static cudaError_t release(void* pointer) { return cudaFree(pointer); }
};

// Every device can copy it, and kernels can address it directly.
struct PinnedMemory {
  static constexpr std::string_view name = "pinned host";
  static cudaError_t allocate(void** pointer, std::size_t bytes) {
    return cudaHostAlloc(pointer, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
  }
  static cudaError_t release(void* pointer) { return cudaFreeHost(pointer); }
};

// `size` values that it owns: move-only and uninitialised. Nothing may still be using them when it
// goes. Throws `CudaError`, naming the size.
template <class T, class Kind>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(std::size_t size) : size_(size) {
    if (size == 0) return;
    void* pointer = nullptr;
    check(Kind::allocate(&pointer, size * sizeof(T)),
          "allocating " + std::to_string(size * sizeof(T)) + " bytes of " +
              std::string(Kind::name) + " memory");
    data_.reset(static_cast<T*>(pointer));
  }

  [[nodiscard]] T* data() const { return data_.get(); }
  [[nodiscard]] std::size_t size() const { return data_ ? size_ : 0; }
  [[nodiscard]] T* begin() const { return data(); }
  [[nodiscard]] T* end() const { return data() + size(); }

 private:
  Owned<T*, Kind::release> data_;
  std::size_t size_ = 0;
};

template <class T>
using DeviceBuffer = Buffer<T, DeviceMemory>;
template <class T>
using PinnedBuffer = Buffer<T, PinnedMemory>;

inline void copy_async(void* to, const void* from, std::size_t bytes, cudaMemcpyKind direction,
                       cudaStream_t stream) {
  check(cudaMemcpyAsync(to, from, bytes, direction, stream), "cudaMemcpyAsync");
}

inline void fill_async(void* device_memory, int byte, std::size_t bytes, cudaStream_t stream) {
  check(cudaMemsetAsync(device_memory, byte, bytes, stream), "cudaMemsetAsync");
}

inline void synchronize_stream(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

// A stream on the current device. Profilers show it under `name`.
class Stream {
 public:
  explicit Stream(const std::string& name, unsigned flags = cudaStreamNonBlocking);

  [[nodiscard]] cudaStream_t get() const { return handle_.get(); }
  void synchronize() const { synchronize_stream(get()); }
  void rename(const std::string& name) const;

 private:
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
};

// An event on the current device.
template <unsigned flags>
class BasicEvent {
 public:
  BasicEvent() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreate");
    handle_.reset(event);
  }

  [[nodiscard]] cudaEvent_t get() const { return handle_.get(); }
  void record(cudaStream_t stream) const {
    check(cudaEventRecord(get(), stream), "cudaEventRecord");
  }
  void synchronize() const { check(cudaEventSynchronize(get()), "cudaEventSynchronize"); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> handle_;
};

using Event = BasicEvent<cudaEventDisableTiming>;
using TimedEvent = BasicEvent<cudaEventDefault>;

// Later work on the stream waits for the event's latest record.
template <unsigned flags>
void stream_wait(cudaStream_t stream, const BasicEvent<flags>& event) {
  check(cudaStreamWaitEvent(stream, event.get(), cudaEventWaitDefault), "cudaStreamWaitEvent");
}

// Waits for `stop`.
inline Microseconds elapsed(const TimedEvent& start, const TimedEvent& stop) {
  stop.synchronize();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

// Includes the launch's way to the GPU, unless the stream is busy meanwhile.
Microseconds event_time(cudaStream_t stream, auto&& enqueue) {
  const TimedEvent start;
  const TimedEvent stop;
  start.record(stream);
  enqueue();
  stop.record(stream);
  return elapsed(start, stop);
}

}  // namespace streamlap
