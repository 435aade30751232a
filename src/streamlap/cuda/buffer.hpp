#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "streamlap/cuda/error.hpp"

namespace streamlap {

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

// Move-only and uninitialised.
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

// Pinned or registered, so that copies are asynchronous and kernels can address it.
inline bool is_pinned(const void* pointer) {
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer), "cudaPointerGetAttributes");
  return attributes.type == cudaMemoryTypeHost && attributes.devicePointer == pointer;
}

inline void fill_async(void* device_memory, int byte, std::size_t bytes, cudaStream_t stream) {
  check(cudaMemsetAsync(device_memory, byte, bytes, stream), "cudaMemsetAsync");
}

}  // namespace streamlap
