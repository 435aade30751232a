#pragma once

#include "bridge.hpp"
#include "streamlap/view.hpp"

// A host array as `Memory.view` describes it.
namespace streamlap::python {

// A name, and DLPack's code and bits.
using DType = std::tuple<nb::handle, int, std::size_t>;
// The address, count and type of indices.
using Picks = std::tuple<std::uintptr_t, std::size_t, DType>;
// Address, shape, strides unless it is contiguous, and the types on the host and on the device.
using PythonView =
    std::tuple<std::uintptr_t, std::vector<std::size_t>, std::optional<std::vector<std::ptrdiff_t>>,
               DType, DType, std::optional<Picks>>;

HostArray host_array_of(const PythonView& described);

}  // namespace streamlap::python
