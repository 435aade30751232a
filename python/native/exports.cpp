#include "exports.hpp"

#include <algorithm>
#include <span>

#include <nanobind/ndarray.h>

#include "bridge.hpp"

namespace streamlap::python {
namespace {

using Extents = std::span<const std::int64_t>;

nb::tuple tuple_of(Extents values, std::int64_t factor = 1) {
  nb::list list;
  for (const std::int64_t value : values) list.append(value * factor);
  return nb::tuple(list);
}

// `value_size` is in the unit of the strides.
bool is_c_order(Extents shape, Extents strides, std::int64_t value_size) {
  if (strides.empty() || std::ranges::count(shape, 0) != 0) return true;
  if (strides.size() != shape.size())
    throw nb::value_error("an array lacks a stride for each axis");
  for (std::size_t axis = shape.size(); axis-- != 0; value_size *= shape[axis]) {
    if (shape[axis] != 1 && strides[axis] != value_size) return false;
  }
  return true;
}

nb::object unless_contiguous(const std::vector<std::int64_t>& shape,
                             const std::vector<std::int64_t>& strides, std::int64_t value_bytes) {
  if (is_c_order(shape, strides, value_bytes)) return nb::none();
  return tuple_of(strides);
}

std::uintptr_t address_of(nb::handle array) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.buf);
  PyBuffer_Release(&buffer);
  return address;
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
  const Extents shape(tensor.shape, tensor.ndim);
  const Extents strides(tensor.strides, tensor.strides == nullptr ? 0 : tensor.ndim);
  nb::object in_bytes = nb::none();
  if (!is_c_order(shape, strides, 1)) in_bytes = tuple_of(strides, bits / 8);
  return nb::make_tuple(reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset,
                        tuple_of(shape), in_bytes, tensor.dtype.code, bits, flags);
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

void bind_exports(nb::module_& module) {
  module.def("address_of", address_of);
  module.def("unless_contiguous", unless_contiguous);
  module.def("to_dlpack", to_dlpack, nb::rv_policy::reference, nb::arg(), nb::arg(), nb::arg(),
             nb::arg(), nb::arg(), nb::arg().none());
  module.def("read_dlpack", read_dlpack);
}

}  // namespace streamlap::python
