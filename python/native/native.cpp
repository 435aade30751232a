// streamlap_cuda._native: pipelines, copies and DLPack. _native.pyi describes it.
#include <nanobind/ndarray.h>

#include "bridge.hpp"
#include "pipelines.hpp"
#include "streamlap/copy.hpp"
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

using CopyFunction = void(const HostArray&, const HostArray&, cudaStream_t);

template <CopyFunction* copy>
void copy_bytes(std::uintptr_t to, std::uintptr_t from, std::size_t bytes, int device,
                std::uintptr_t stream) {
  const DeviceScope scope(device);
  copy(std::span(pointer_from<std::byte*>(to), bytes),
       std::span(pointer_from<const std::byte*>(from), bytes), pointer_from<cudaStream_t>(stream));
}

int device_of(std::uintptr_t address) {
  if (address == 0) return current_device();
  cudaPointerAttributes attributes{};
  check(cudaPointerGetAttributes(&attributes, pointer_from<void*>(address)),
        "cudaPointerGetAttributes");
  return attributes.device;
}

nb::ndarray<> to_dlpack(std::uintptr_t address, const std::vector<std::size_t>& shape,
                        std::uint8_t code, std::uint8_t bits, int device, nb::handle owner) {
  return {pointer_from<void*>(address), shape.size(), shape.data(), owner, nullptr, {code, bits, 1},
          nb::device::cuda::value,      device};
}

// DLPack's DLManagedTensorVersioned. nanobind's own import would hide the flags.
struct VersionedTensor {
  std::uint32_t major;
  std::uint32_t minor;
  void* context;
  void (*deleter)(VersionedTensor*);
  std::uint64_t flags;
  nb::dlpack::dltensor tensor;
};

nb::tuple describe_tensor(const nb::dlpack::dltensor& tensor, std::optional<std::uint64_t> flags) {
  const int bits = tensor.dtype.bits * tensor.dtype.lanes;
  nb::list shape;
  nb::list strides;
  for (int axis = 0; axis < tensor.ndim; ++axis) {
    shape.append(tensor.shape[axis]);
    if (tensor.strides != nullptr) strides.append(tensor.strides[axis] * bits / 8);
  }
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
                        nb::tuple(shape), nb::tuple(strides), tensor.dtype.code, bits, flags);
}

nb::tuple read_dlpack(const nb::capsule& capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0)
    return describe_tensor(*static_cast<const nb::dlpack::dltensor*>(capsule.data()), std::nullopt);
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor_versioned") == 0)
    throw nb::buffer_error("its capsule is used up, or is not DLPack's");
  const auto& versioned = *static_cast<const VersionedTensor*>(capsule.data());
  if (versioned.major != 1) throw nb::buffer_error("its DLPack version is not 1");
  return describe_tensor(versioned.tensor, versioned.flags);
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
  module.def("upload", copy_bytes<upload>, waits);
  module.def("download", copy_bytes<download>, waits);
  module.def("device_of", device_of, waits);
  module.def(
      "synchronize",
      [](int device, std::uintptr_t stream) {
        const DeviceScope scope(device);
        synchronize_stream(pointer_from<cudaStream_t>(stream));
      },
      waits);
  module.def("to_dlpack", to_dlpack, nb::rv_policy::reference, nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none());
  module.def("read_dlpack", read_dlpack);

  bind_pipelines(module);
}

}  // namespace streamlap::python
