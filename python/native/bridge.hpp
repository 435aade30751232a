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

// Name, whether it is an output, bytes of a row, halo, whether rows have gaps, dtype, and its
// bytes.
using Declaration =
    std::tuple<std::string, bool, std::size_t, std::size_t, bool, std::string, std::size_t>;
// Address, rows, bytes of a row, and pitch.
using Rows = std::tuple<std::uintptr_t, std::size_t, std::size_t, std::size_t>;

template <class Pointer>
Pointer pointer_from(std::uintptr_t number) {
  return reinterpret_cast<Pointer>(number);  // NOLINT(*-int-to-ptr)
}

inline Number number_of(const std::string& dtype) {
  if (dtype == "float16") return Number::float16;
  if (dtype == "bfloat16") return Number::bfloat16;
  if (dtype == "float32" || dtype == "complex64") return Number::float32;
  return dtype == "float64" || dtype == "complex128" ? Number::float64 : Number::exact;
}

inline std::vector<Array> arrays_of(const std::vector<Declaration>& declarations) {
  std::vector<Array> arrays;
  arrays.reserve(declarations.size());
  for (const auto& [name, is_output, bytes, halo, pitched, dtype, value_bytes] : declarations)
    arrays.push_back({name, is_output ? Role::out : Role::in, bytes, halo, pitched,
                      number_of(dtype), value_bytes});
  return arrays;
}

inline HostArrays views_of(const std::vector<Rows>& all_rows) {
  HostArrays views;
  for (const auto& [address, rows, row_bytes, pitch] : all_rows)
    views.push_back(HostArray::rows(pointer_from<std::byte*>(address), rows, row_bytes, pitch));
  return views;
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

// Calls `function(offset, count, total, addresses, is_sample)` for a chunk. Its work goes on the
// framework's own stream, between two events that give it the place of a launch on the plan's.
// Frameworks keep memory and cuBLAS workspaces for each stream that they meet, and a plan's streams
// come and go.
class FrameworkLaunch {
 public:
  // For the current device. `function` has to outlive it.
  FrameworkLaunch(nb::handle function, std::uintptr_t stream)
      : function_(function), stream_(pointer_from<cudaStream_t>(stream)) {}

  void operator()(const Chunk& chunk, cudaStream_t planned) const {
    order(planned, stream_);
    try {
      call(chunk);
    } catch (...) {
      // What it has enqueued uses the plan's memory.
      cudaStreamSynchronize(stream_);
      throw;
    }
    order(stream_, planned);
  }

 private:
  void order(cudaStream_t first, cudaStream_t second) const {
    event_.record(first);
    stream_wait(second, event_);
  }

  void call(const Chunk& chunk) const {
    with_gil([&] {
      nb::list addresses;
      for (void* array : chunk.arrays) addresses.append(reinterpret_cast<std::uintptr_t>(array));
      function_(chunk.offset, chunk.count, chunk.total, addresses, chunk.sample.has_value());
    });
  }

  nb::handle function_;
  cudaStream_t stream_;
  Event event_;
};

}  // namespace streamlap::python
