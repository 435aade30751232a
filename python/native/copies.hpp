#pragma once

#include <nanobind/nanobind.h>

namespace streamlap::python {

void bind_copies(nanobind::module_& module);

}  // namespace streamlap::python
