// The driver's entry points that the runtime hands out.
#include <atomic>

#include <cuda.h>

#include "tests/fake_gpu/runtime.hpp"

namespace fake_gpu {
namespace {

template <class T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(*-int-to-ptr)
}

void answer(CUpointer_attribute attribute, void* value, const void* pointer) {
  const AllocationAt* found = find_live(pointer);
  const auto set = [value]<class T>(T known) { *static_cast<T*>(value) = known; };
  const auto [begin, held] = found != nullptr ? *found : AllocationAt{};
  const bool on_host = held.kind == MemoryKind::pinned || held.kind == MemoryKind::registered;
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (found == nullptr) return set(0U);
      return set(on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: return set(held.kind == MemoryKind::managed ? 1U : 0U);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: return set(device_address(pointer, held));
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: return set(held.device);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: return set(begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: return set(held.size);
    default: return set(held.id);
  }
}

CUresult pointer_attributes(unsigned count, const CUpointer_attribute* names, void** values,
                            CUdeviceptr pointer) {
  const Lock lock(runtime().mutex);
  for (unsigned index = 0; index < count; ++index)
    answer(names[index], values[index], at_address<void>(pointer));
  return CUDA_SUCCESS;
}

CUresult enqueue_on_word(std::string_view name, CUstream stream, CUdeviceptr word, Work work) {
  return static_cast<CUresult>(Call(name)([&] {
    const Bytes bytes{at_address<void>(word), sizeof(std::uint64_t)};
    if (!is_addressable(bytes)) return cudaErrorInvalidValue;
    work.valid = still_allocated({bytes});
    return enqueue(stream, std::move(work));
  }));
}

CUresult wait_value(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned /*flags*/) {
  const auto ready = [=] { return std::atomic_ref(*at_address<std::uint64_t>(word)) >= value; };
  return enqueue_on_word("cuStreamWaitValue64", stream, word, {.ready = ready});
}

CUresult write_value(CUstream stream, CUdeviceptr word, cuuint64_t value, unsigned /*flags*/) {
  const auto store = [=] { std::atomic_ref(*at_address<std::uint64_t>(word)) = value; };
  return enqueue_on_word("cuStreamWriteValue64", stream, word, {.body = store});
}

// A context's handle is its number plus one.
CUresult get_context(CUcontext* context) {
  *context = at_address<CUctx_st>(current_context() + 1);
  return CUDA_SUCCESS;
}

CUresult set_context(CUcontext context) {
  current_context() = static_cast<int>(reinterpret_cast<std::uintptr_t>(context)) - 1;
  if (context != nullptr) current_device() = current_context() % max_devices;
  return CUDA_SUCCESS;
}

}  // namespace

void enter_new_context() {
  static std::atomic<int> made = 0;
  current_context() = (++made * max_devices) + current_device();
}

}  // namespace fake_gpu

using namespace fake_gpu;  // NOLINT(*-using-namespace): the runtime's functions are global

cudaError_t cudaGetDriverEntryPointByVersion(const char* symbol, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  static const std::map<std::string_view, void*> known{
      {"cuPointerGetAttributes", reinterpret_cast<void*>(&pointer_attributes)},
      {"cuStreamWaitValue64", reinterpret_cast<void*>(&wait_value)},
      {"cuStreamWriteValue64", reinterpret_cast<void*>(&write_value)},
      {"cuCtxGetCurrent", reinterpret_cast<void*>(&get_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(&set_context)}};
  *function = known.contains(symbol) ? known.at(symbol) : nullptr;
  return cudaSuccess;
}
