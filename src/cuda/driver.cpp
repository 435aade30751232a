#include "streamlap/detail/cuda/driver.hpp"

#include <algorithm>
#include <array>

#include <cudaTypedefs.h>
#include <fmt/format.h>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

template <class Function>
Function entry_point(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableLegacyStream, nullptr),
        "cudaGetDriverEntryPointByVersion");
  if (function == nullptr) throw Unsupported(fmt::format("the driver has no {}", name));
  return reinterpret_cast<Function>(function);
}

struct Driver {
  PFN_cuPointerGetAttributes_v7000 pointer_attributes =
      entry_point<PFN_cuPointerGetAttributes_v7000>("cuPointerGetAttributes");
  PFN_cuStreamWaitValue64_v11070 wait_value =
      entry_point<PFN_cuStreamWaitValue64_v11070>("cuStreamWaitValue64");
  PFN_cuStreamWriteValue64_v11070 write_value =
      entry_point<PFN_cuStreamWriteValue64_v11070>("cuStreamWriteValue64");
  PFN_cuCtxGetCurrent_v4000 get_context = entry_point<PFN_cuCtxGetCurrent_v4000>("cuCtxGetCurrent");
  PFN_cuCtxSetCurrent_v4000 set_context = entry_point<PFN_cuCtxSetCurrent_v4000>("cuCtxSetCurrent");
};

const Driver& driver() {
  static const Driver functions;
  return functions;
}

// The two APIs give an error the same number.
void check_driver(CUresult result, std::string_view action) {
  check(static_cast<cudaError_t>(result), action);
}

CUdeviceptr device_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

Allocation allocation_at(const void* pointer) {
  unsigned type = 0;
  unsigned managed = 0;
  CUdeviceptr on_device = 0;
  CUdeviceptr begin = 0;
  std::size_t bytes = 0;
  Allocation found;
  std::array names{CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_MANAGED,
                   CU_POINTER_ATTRIBUTE_DEVICE_POINTER,   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                   CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                   CU_POINTER_ATTRIBUTE_BUFFER_ID};
  std::array<void*, names.size()> values{&type,  &managed, &on_device, &found.device,
                                         &begin, &bytes,   &found.id};
  check_driver(driver().pointer_attributes(names.size(), names.data(), values.data(),
                                           device_pointer(pointer)),
               "cuPointerGetAttributes");
  if (type == 0 || bytes == 0) return {};
  found.type = type == CU_MEMORYTYPE_HOST ? cudaMemoryTypeHost : cudaMemoryTypeDevice;
  if (managed != 0) found.type = cudaMemoryTypeManaged;
  found.addressable = on_device == device_pointer(pointer);
  // Where registered memory has two addresses, the range may be given by either.
  const std::size_t before = std::min(device_pointer(pointer) - begin, on_device - begin);
  found.end = static_cast<const std::byte*>(pointer) + (bytes - before);
  return found;
}

void enqueue_wait_for(const std::uint64_t& word, std::uint64_t at_least, cudaStream_t stream) {
  check_driver(
      driver().wait_value(stream, device_pointer(&word), at_least, CU_STREAM_WAIT_VALUE_GEQ),
      "cuStreamWaitValue64");
}

void enqueue_store(std::uint64_t& word, std::uint64_t value, cudaStream_t stream) {
  check_driver(
      driver().write_value(stream, device_pointer(&word), value, CU_STREAM_WRITE_VALUE_DEFAULT),
      "cuStreamWriteValue64");
}

Context current_context() {
  Context context = nullptr;
  check_driver(driver().get_context(&context), "cuCtxGetCurrent");
  return context;
}

void use_context(Context context) { driver().set_context(context); }

}  // namespace streamlap
