// streamlap_cuda._native: pipelines, copies and DLPack. _native.pyi describes it.
#include "bridge.hpp"
#include "copies.hpp"
#include "exports.hpp"
#include "pipelines.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap_version.hpp"

namespace streamlap::python {
namespace {

void require_gpu() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return;
  forget_old_error();
  // Without a driver, the runtime's own error speaks of one that is too old.
  if (int driver = 0; cudaDriverGetVersion(&driver) == cudaSuccess && driver == 0)
    throw NoGpu("no usable GPU: no NVIDIA driver is loaded");
  const bool may_be_forked = status == cudaErrorInitializationError;
  throw NoGpu(std::string("no usable GPU: ") + cudaGetErrorString(status) +
              (may_be_forked ? "; CUDA does not survive a fork, so use 'spawn'" : ""));
}

int device_of(std::uintptr_t address) {
  if (address == 0) return current_device();
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer_from<void*>(address)),
        "cudaPointerGetAttributes");
  return attributes.device;
}

void order_streams(int device, std::uintptr_t first, std::uintptr_t second) {
  const DeviceScope scope(device);
  const Event event;
  event.record(pointer_from<cudaStream_t>(first));
  stream_wait(pointer_from<cudaStream_t>(second), event);
}

}  // namespace

NB_MODULE(_native, module) {
  // A pipeline in a global of a program that is ending is no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = streamlap_version;
  const nb::exception<CudaError> cuda_error(module, "CudaError", PyExc_RuntimeError);
  const nb::exception<NoGpu> no_gpu(module, "NoGpuError", PyExc_RuntimeError);
  send_warnings_to(warn_in_python);

  const nb::call_guard<nb::gil_scoped_release> waits;
  module.def("require_gpu", require_gpu, waits);
  module.def("device_of", device_of, waits);
  module.def(
      "synchronize",
      [](int device, std::uintptr_t stream) {
        const DeviceScope scope(device);
        synchronize_stream(pointer_from<cudaStream_t>(stream));
      },
      waits);
  module.def("order", order_streams, waits);

  bind_copies(module);
  bind_exports(module);
  bind_pipelines(module);
}

}  // namespace streamlap::python
