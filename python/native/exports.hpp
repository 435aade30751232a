#pragma once

#include <nanobind/nanobind.h>

namespace streamlap::python {

// DLPack and the buffer protocol.
void bind_exports(nanobind::module_& module);

}  // namespace streamlap::python
