// Copies and fills.
#include <cstring>

#include "tests/fake_gpu/runtime.hpp"

namespace fake_gpu {
namespace {

// Rows of `width` bytes. A plain copy has one.
struct Copy {
  void* to;
  const void* from;
  std::size_t width;
  std::size_t height = 1;
  std::size_t to_pitch = width;
  std::size_t from_pitch = width;

  Bytes written() const { return {to, (to_pitch * (height - 1)) + width}; }
  Bytes read() const { return {from, (from_pitch * (height - 1)) + width}; }

  void operator()() const {
    for (std::size_t row = 0; row < height; ++row) {
      std::memmove(static_cast<std::byte*>(host_address(to)) + (row * to_pitch),
                   static_cast<std::byte*>(host_address(from)) + (row * from_pitch), width);
    }
  }
};

bool is_in(MemoryKind kind, const void* pointer) {
  const AllocationAt* found = find_allocation(pointer);
  return found != nullptr && found->second.kind == kind;
}

// The driver goes by the first byte: a range has to end in the allocation or registration that it
// begins in.
cudaError_t check_range(Bytes bytes) {
  const AllocationAt* first = find_allocation(bytes.begin);
  const AllocationAt* last =
      find_allocation(static_cast<const std::byte*>(bytes.begin) + bytes.size - 1);
  if (bytes.begin == nullptr) return cudaErrorInvalidValue;
  if (first == nullptr) return cudaSuccess;
  if (first->second.kind == MemoryKind::registered)
    return first == last ? cudaSuccess : cudaErrorInvalidValue;
  if (first->second.freed)
    return runtime().violation("a copy or fill of freed memory", cudaErrorInvalidValue);
  if (first == last) return cudaSuccess;
  return runtime().violation("a copy or fill out of bounds", cudaErrorInvalidValue);
}

cudaError_t check_copy(const Copy& copy, cudaMemcpyKind kind) {
  if (copy.width > copy.to_pitch || copy.width > copy.from_pitch) return cudaErrorInvalidPitchValue;
  if (const cudaError_t error = check_range(copy.written())) return error;
  if (const cudaError_t error = check_range(copy.read())) return error;
  const AllocationAt* target = find_allocation(copy.to);
  if (target != nullptr && target->second.read_only) return cudaErrorInvalidValue;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  if (kind == cudaMemcpyDefault || (is_in(MemoryKind::device, copy.to) == to_device &&
                                    is_in(MemoryKind::device, copy.from) == from_device)) {
    return cudaSuccess;
  }
  return runtime().violation("a copy whose kind is not its pointers'", cudaErrorInvalidValue);
}

// A pageable source is read before the call returns, and a pageable target written.
cudaError_t enqueue_copy(Lock& lock, Copy copy, cudaMemcpyKind kind, cudaStream_t stream) {
  if (copy.width == 0 || copy.height == 0) return cudaSuccess;
  if (const cudaError_t error = check_copy(copy, kind)) return error;
  const StreamState* state = find_stream(stream);
  Work work{.body = copy, .valid = still_allocated({copy.written(), copy.read()})};
  if (state == nullptr || state->capture) return enqueue(stream, work);

  const bool to_pageable = find_allocation(copy.to) == nullptr;
  if (find_allocation(copy.from) == nullptr && !to_pageable) {
    // The driver may or may not wait for the stream first.
    if (runtime().queue.toss()) synchronize(lock, stream);
    const auto staged = std::make_shared<std::vector<std::byte>>(copy.width * copy.height);
    Copy{staged->data(), copy.from, copy.width, copy.height, copy.width, copy.from_pitch}();
    copy.from = staged->data();
    copy.from_pitch = copy.width;
    work.body = [copy, staged] { copy(); };
  }
  if (const cudaError_t error = enqueue(stream, work)) return error;
  return to_pageable ? synchronize(lock, stream) : cudaSuccess;
}

cudaError_t copy_batch(void* const* to, const void* const* from, const std::size_t* sizes,
                       std::size_t count, cudaStream_t stream) {
  Call call("cudaMemcpyBatchAsync");
  return call([&] {
    if (runtime().machine.driver_version < 12080) return cudaErrorCallRequiresNewerDriver;
    if (count == 0 || !runtime().streams.contains(stream)) return cudaErrorInvalidValue;
    if (const auto& capture = find_stream(stream)->capture)
      return invalidate(*capture, cudaErrorStreamCaptureUnsupported);
    for (std::size_t index = 0; index < count; ++index) {
      if (runtime().machine.wsl2 && (is_in(MemoryKind::registered, to[index]) ||
                                     is_in(MemoryKind::registered, from[index]))) {
        runtime().lose_context(cudaErrorIllegalAddress);
      }
      const Copy copy{to[index], from[index], sizes[index]};
      if (const cudaError_t error = enqueue_copy(call.lock(), copy, cudaMemcpyDefault, stream))
        return error;
    }
    return cudaSuccess;
  });
}

}  // namespace
}  // namespace fake_gpu

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t size, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  Call call(__func__);
  return call([&] { return enqueue_copy(call.lock(), {to, from, size}, kind, stream); });
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  Call call(__func__);
  return call([&] {
    return enqueue_copy(call.lock(), {to, from, width, height, to_pitch, from_pitch}, kind, stream);
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, std::size_t size, cudaMemcpyKind kind) {
  Call call(__func__);
  return call([&] {
    if (const cudaError_t error = refuse_in_capture()) return error;
    if (const cudaError_t error = enqueue_copy(call.lock(), {to, from, size}, kind, nullptr))
      return error;
    // It returns early from the device to the device, and once a pageable source is staged.
    const bool returns_early = is_in(MemoryKind::device, to) && (find_allocation(from) == nullptr ||
                                                                 is_in(MemoryKind::device, from));
    return returns_early ? cudaSuccess : synchronize(call.lock(), nullptr);
  });
}

#if CUDART_VERSION >= 13000
cudaError_t cudaMemcpyBatchAsync(void* const* to, const void* const* from, const std::size_t* sizes,
                                 std::size_t count, cudaMemcpyAttributes* /*attributes*/,
                                 std::size_t* /*firsts*/, std::size_t /*attribute_count*/,
                                 cudaStream_t stream) {
  return copy_batch(to, from, sizes, count, stream);
}
#else
cudaError_t cudaMemcpyBatchAsync(void** to, void** from, std::size_t* sizes, std::size_t count,
                                 cudaMemcpyAttributes* /*attributes*/, std::size_t* /*firsts*/,
                                 std::size_t /*attribute_count*/, std::size_t* /*failed*/,
                                 cudaStream_t stream) {
  return copy_batch(to, from, sizes, count, stream);
}
#endif

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t size, cudaStream_t stream) {
  return Call(__func__)([&] {
    if (size == 0) return cudaSuccess;
    if (const cudaError_t error = check_range({pointer, size})) return error;
    if (!is_addressable({pointer, size})) return cudaErrorInvalidValue;
    return enqueue(stream, {.body = [=] { std::memset(host_address(pointer), value, size); },
                            .valid = still_allocated({{pointer, size}})});
  });
}

cudaError_t cudaMemset(void* pointer, int value, std::size_t size) {
  return cudaMemsetAsync(pointer, value, size, nullptr);
}

// What CUDA_API_PER_THREAD_DEFAULT_STREAM renames them to. The fake has one default stream.
extern "C" cudaError_t cudaMemcpy_ptds(void* to, const void* from, std::size_t size,
                                       cudaMemcpyKind kind) {
  return cudaMemcpy(to, from, size, kind);
}

extern "C" cudaError_t cudaMemset_ptds(void* pointer, int value, std::size_t size) {
  return cudaMemset(pointer, value, size);
}
