#pragma once

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/warnings.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/workload.hpp"

// What both extension modules need to speak with Python. Addresses and streams travel as integers.
namespace streamlap::python {

namespace nb = nanobind;

template <class Pointer>
Pointer pointer_from(std::uintptr_t number) {
  return reinterpret_cast<Pointer>(number);  // NOLINT(*-int-to-ptr)
}

// Carries Python's exception through the library, which would take a `std::exception` for the
// fault of one plan and go on to the next.
struct Raised {
  std::exception_ptr error;
};

void with_gil(auto&& work) {
  const nb::gil_scoped_acquire gil;
  try {
    work();
  } catch (const nb::python_error&) {
    throw Raised{std::current_exception()};  // NOLINT(*-exception-baseclass)
  }
}

inline void warn_in_python(const std::string& text) {
  const nb::gil_scoped_acquire gil;
  // The library cannot stop here, even if a filter makes the warning an error.
  if (PyErr_WarnEx(PyExc_RuntimeWarning, text.c_str(), 2) != 0) PyErr_WriteUnraisable(nullptr);
}

auto without_gil(auto&& work) try {
  const nb::gil_scoped_release released;
  return work();
} catch (const Raised& raised) {
  std::rethrow_exception(raised.error);
}

}  // namespace streamlap::python
