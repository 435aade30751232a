#include "views.hpp"

#include <bit>

namespace streamlap::python {
namespace {

// DLPack's codes.
enum class Code : std::uint8_t { integer, natural, real, handle, bfloat, complex, boolean };

Code code_of(const DType& dtype) { return static_cast<Code>(std::get<1>(dtype)); }
std::size_t bytes_of(const DType& dtype) { return std::get<2>(dtype) / 8; }

// For a complex number, that of each part.
ValueType value_type_from(const DType& dtype) {
  const auto counted_from = [&](ValueType first, std::size_t its_bytes) {
    return static_cast<ValueType>(static_cast<int>(first) +
                                  std::countr_zero(bytes_of(dtype) / its_bytes));
  };
  switch (code_of(dtype)) {
    case Code::integer: return counted_from(ValueType::int8, 1);
    case Code::natural:
    case Code::boolean: return counted_from(ValueType::uint8, 1);
    case Code::real:
      return bytes_of(dtype) == 2 ? ValueType::float16 : counted_from(ValueType::float32, 4);
    case Code::bfloat: return ValueType::bfloat16;
    case Code::complex: return counted_from(ValueType::float32, 8);
    default: return ValueType::other;
  }
}

}  // namespace

HostArray host_array_of(const PythonView& described) {
  const auto& [address, shape, strides, on_host, on_device, picks] = described;
  HostView view{.first = pointer_from<void*>(address),
                .value_bytes = bytes_of(on_host),
                .axes = std::vector<Axis>(shape.size())};
  std::size_t dense = view.value_bytes;
  for (std::size_t axis = shape.size(); axis-- != 0; dense *= shape[axis]) {
    view.axes[axis] = {shape[axis],
                       strides ? strides->at(axis) : static_cast<std::ptrdiff_t>(dense)};
  }
  if (value_type_from(on_host) != value_type_from(on_device)) {
    view.host_type = value_type_from(on_host);
    view.device_type = value_type_from(on_device);
    if (code_of(on_host) == Code::complex) {
      view.value_bytes /= 2;
      view.axes.push_back({2, static_cast<std::ptrdiff_t>(view.value_bytes)});
    }
  }
  if (picks) {
    const auto& [first, count, dtype] = *picks;
    view.indices = {pointer_from<const void*>(first), count, value_type_from(dtype)};
  }
  return view;
}

}  // namespace streamlap::python
