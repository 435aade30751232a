// Allocations, registrations, and questions about pointers.
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "tests/fake_gpu/runtime.hpp"

namespace fake_gpu {
namespace {

constexpr std::size_t alignment = 512;
// Marks the device's address of registered memory under WSL2. Reading through it crashes.
constexpr std::uintptr_t alias_bit = std::uintptr_t{1} << 62U;

std::uintptr_t number(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }
void* address(std::uintptr_t value) {
  return reinterpret_cast<void*>(value);  // NOLINT(*-int-to-ptr)
}
std::size_t capacity(std::size_t size) { return (size + alignment - 1) / alignment * alignment; }

bool has_alias(const Allocation& allocation) {
  return allocation.kind == MemoryKind::registered && runtime().machine.wsl2;
}

std::size_t free_device_bytes() {
  std::size_t used = 0;
  for (const auto& [begin, held] : runtime().allocations) {
    if (held.kind == MemoryKind::device && held.device == current_device() && !held.freed)
      used += held.size;
  }
  return runtime().machine.device_memory - std::min(used, runtime().machine.device_memory);
}

std::size_t Usage::* counter_of(MemoryKind kind) {
  return kind == MemoryKind::pinned ? &Usage::pinned_bytes : &Usage::device_bytes;
}

void keep(const void* begin, Allocation allocation) {
  allocation.device = current_device();
  allocation.id = runtime().next_id++;
  runtime().live_buffers.insert(allocation.id);
  runtime().allocations[static_cast<const std::byte*>(begin)] = allocation;
}

cudaError_t allocate(void** pointer, std::size_t size, MemoryKind kind) {
  *pointer = nullptr;
  if (const cudaError_t error = refuse_in_capture()) return error;
  if (size == 0) return cudaSuccess;
  if (kind == MemoryKind::device && size > free_device_bytes()) return cudaErrorMemoryAllocation;
  const auto freed = std::ranges::find_if(runtime().allocations, [&](const AllocationAt& entry) {
    const Allocation& old = entry.second;
    return old.freed && old.kind == kind && capacity(old.size) == capacity(size);
  });
  *pointer = freed != runtime().allocations.end() ? address(number(freed->first))
                                                  : std::aligned_alloc(alignment, capacity(size));
  if (*pointer == nullptr) return cudaErrorMemoryAllocation;
  std::memset(*pointer, 0xA5, size);
  keep(*pointer, {.size = size, .kind = kind});
  runtime().add(counter_of(kind), size);
  return cudaSuccess;
}

cudaError_t release(std::string_view name, void* pointer, MemoryKind kind) {
  Call call(name);
  return call.even_if_failing([&] {
    if (const cudaError_t error = refuse_in_capture()) return error;
    if (pointer == nullptr) return cudaSuccess;
    synchronize_device(call.lock());
    AllocationAt* found = find_allocation(pointer);
    if (found == nullptr || found->first != pointer || found->second.freed ||
        counter_of(found->second.kind) != counter_of(kind) ||
        found->second.kind == MemoryKind::registered) {
      return runtime().violation(std::string(name) + " of what is not allocated",
                                 cudaErrorInvalidValue);
    }
    found->second.freed = true;
    runtime().live_buffers.erase(found->second.id);
    runtime().live.*counter_of(kind) -= found->second.size;
    return cudaSuccess;
  });
}

bool is_writable(const void* pointer, std::size_t size) {
  std::ifstream maps("/proc/self/maps");
  std::uintptr_t begin = 0;
  std::uintptr_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> begin >> dash >> end >> std::ws, rest);) {
    if (begin < number(pointer) + size && number(pointer) < end && rest[1] != 'w') return false;
  }
  return true;
}

}  // namespace

void* host_address(const void* device_pointer) {
  return address(number(device_pointer) & ~alias_bit);
}

AllocationAt* find_allocation(const void* pointer) {
  const auto* byte = static_cast<const std::byte*>(host_address(pointer));
  auto found = runtime().allocations.upper_bound(byte);
  if (found == runtime().allocations.begin()) return nullptr;
  --found;
  return byte < found->first + found->second.size ? &*found : nullptr;
}

const AllocationAt* find_live(const void* pointer) {
  const AllocationAt* found = find_allocation(pointer);
  return found != nullptr && !found->second.freed ? found : nullptr;
}

void* device_address(const void* pointer, const Allocation& allocation) {
  return address(number(pointer) | (has_alias(allocation) ? alias_bit : 0));
}

bool is_addressable(Bytes bytes) {
  if (bytes.size == 0) return true;
  const AllocationAt* found = find_allocation(bytes.begin);
  if (found == nullptr) return runtime().machine.coherent_pageable_memory;
  const bool through_alias = bytes.begin != host_address(bytes.begin);
  return !found->second.freed && through_alias == has_alias(found->second) &&
         number(host_address(bytes.begin)) + bytes.size <=
             number(found->first) + found->second.size;
}

std::function<bool()> still_allocated(const std::vector<Bytes>& used) {
  std::vector<std::uint64_t> ids;
  for (const Bytes& bytes : used) {
    const AllocationAt* found = bytes.size == 0 ? nullptr : find_allocation(bytes.begin);
    if (found != nullptr) ids.push_back(found->second.id);
  }
  return [ids] {
    if (std::ranges::all_of(ids, [](auto id) { return runtime().live_buffers.contains(id); }))
      return true;
    runtime().lose_context(runtime().violation("work on memory that was freed or unregistered",
                                               cudaErrorIllegalAddress));
    return false;
  };
}

void release_freed_memory() {
  std::erase_if(runtime().allocations, [](const AllocationAt& entry) {
    if (entry.second.freed) std::free(address(number(entry.first)));
    return entry.second.freed;
  });
}

}  // namespace fake_gpu

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  return Call(__func__)([&] { return allocate(pointer, size, MemoryKind::device); });
}

cudaError_t cudaMallocManaged(void** pointer, std::size_t size, unsigned /*flags*/) {
  return Call(__func__)([&] { return allocate(pointer, size, MemoryKind::managed); });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t size, cudaStream_t /*stream*/) {
  return Call(__func__)([&] {
    if (!runtime().machine.memory_pools) return cudaErrorNotSupported;
    return allocate(pointer, size, MemoryKind::device);
  });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t size, unsigned /*flags*/) {
  return Call(__func__)([&] { return allocate(pointer, size, MemoryKind::pinned); });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  return cudaHostAlloc(pointer, size, 0);
}

cudaError_t cudaFree(void* pointer) { return release(__func__, pointer, MemoryKind::device); }
cudaError_t cudaFreeHost(void* pointer) { return release(__func__, pointer, MemoryKind::pinned); }

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return Call(__func__)([&] {
    *free = free_device_bytes();
    *total = runtime().machine.device_memory;
    return cudaSuccess;
  });
}

cudaError_t cudaHostRegister(void* pointer, std::size_t size, unsigned flags) {
  const bool read_only = (flags & cudaHostRegisterReadOnly) != 0;
  const bool allowed = size != 0 && (read_only || is_writable(pointer, size));
  return Call(__func__)([&] {
    if (const cudaError_t error = refuse_in_capture()) return error;
    if (!allowed) return cudaErrorInvalidValue;
    for (const auto& [begin, other] : runtime().allocations) {
      if (number(begin) >= number(pointer) + size || number(pointer) >= number(begin) + other.size)
        continue;
      return other.kind == MemoryKind::registered ? cudaErrorHostMemoryAlreadyRegistered
                                                  : cudaErrorInvalidValue;
    }
    keep(pointer, {.size = size, .kind = MemoryKind::registered, .read_only = read_only});
    runtime().add(&Usage::registrations);
    return cudaSuccess;
  });
}

cudaError_t cudaHostUnregister(void* pointer) {
  return Call(__func__).even_if_failing([&] {
    const auto found = runtime().allocations.find(static_cast<std::byte*>(pointer));
    if (found == runtime().allocations.end() || found->second.kind != MemoryKind::registered)
      return cudaErrorHostMemoryNotRegistered;
    runtime().live_buffers.erase(found->second.id);
    runtime().allocations.erase(found);
    --runtime().live.registrations;
    return cudaSuccess;
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* pointer) {
  return Call(__func__)([&] {
    void* host = host_address(pointer);
    *attributes = {.type = cudaMemoryTypeUnregistered, .device = -2, .hostPointer = host};
    if (runtime().machine.coherent_pageable_memory) attributes->devicePointer = host;
    const AllocationAt* found = find_live(pointer);
    if (found == nullptr) return cudaSuccess;
    const bool on_device = found->second.kind == MemoryKind::device;
    *attributes = {.type = on_device ? cudaMemoryTypeDevice : cudaMemoryTypeHost,
                   .device = found->second.device,
                   .devicePointer = device_address(host, found->second),
                   .hostPointer = on_device ? nullptr : host};
    return cudaSuccess;
  });
}

cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  return Call(__func__)([&] {
    const AllocationAt* found = find_live(on_host);
    if (found == nullptr || found->second.kind == MemoryKind::device) return cudaErrorInvalidValue;
    *on_device = device_address(on_host, found->second);
    return cudaSuccess;
  });
}
