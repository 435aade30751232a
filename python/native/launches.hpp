#pragma once

#include "streamlap/detail/cuda/device.hpp"
#include "views.hpp"

// A Python function and its arrays, as the library takes them.
namespace streamlap::python {

// Name, role, bytes of a row, halo, whether it is strided, dtype, and the bytes of a value.
using Declaration =
    std::tuple<std::string, std::string, std::size_t, std::size_t, bool, std::string, std::size_t>;

inline Number number_of(const std::string& dtype) {
  if (dtype == "float16") return Number::float16;
  if (dtype == "bfloat16") return Number::bfloat16;
  if (dtype == "float32" || dtype == "complex64") return Number::float32;
  return dtype == "float64" || dtype == "complex128" ? Number::float64 : Number::exact;
}

inline Role role_named(const std::string& name) {
  if (name == "packed") return Role::packed;
  if (name == "state") return Role::state;
  return name == "out" ? Role::out : Role::in;
}

inline std::vector<Array> arrays_of(const std::vector<Declaration>& declarations) {
  std::vector<Array> arrays;
  arrays.reserve(declarations.size());
  for (const auto& [name, role, bytes, halo, pitched, dtype, value_bytes] : declarations)
    arrays.push_back({name, role_named(role), bytes, halo, pitched, number_of(dtype), value_bytes});
  return arrays;
}

// Rows that only have gaps between them get a pitch. The library can then tell two such arrays
// apart that lie side by side in a third.
inline HostArray rows_or_view(const PythonView& view) {
  const auto& [address, shape, strides, dtype, on_device, picks] = view;
  if (!strides) return host_array_of(view);
  auto row = static_cast<std::ptrdiff_t>(std::get<2>(dtype) / 8);
  for (std::size_t axis = shape.size(); --axis != 0;
       row *= static_cast<std::ptrdiff_t>(shape[axis])) {
    if (shape[axis] != 1 && strides->at(axis) != row) return host_array_of(view);
  }
  if (strides->front() < row) return host_array_of(view);
  return HostArray::rows(pointer_from<std::byte*>(address), shape.front(), row, strides->front());
}

inline HostArrays views_of(const std::vector<PythonView>& views) {
  HostArrays arrays;
  for (const PythonView& view : views) arrays.push_back(rows_or_view(view));
  return arrays;
}

// Calls `function(offset, count, total, addresses, sample)` for a chunk. Its work goes on the
// framework's own stream, between two events that give it the place of a launch on the plan's.
// Frameworks keep memory and cuBLAS workspaces for each stream that they meet, and a plan's streams
// come and go.
class FrameworkLaunch {
 public:
  // For the current device. `function` has to outlive it.
  FrameworkLaunch(nb::handle function, std::uintptr_t stream, const std::vector<Array>& arrays)
      : function_(function), stream_(pointer_from<cudaStream_t>(stream)) {
    for (std::size_t index = 0; index < arrays.size(); ++index) {
      if (arrays[index].role == Role::packed) packed_.push_back(index);
    }
  }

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
    std::vector<unsigned long long> counts;
    with_gil([&] {
      nb::list addresses;
      for (void* array : chunk.arrays) addresses.append(reinterpret_cast<std::uintptr_t>(array));
      nb::object sample = nb::none();
      if (const auto& items = chunk.sample)
        sample = nb::make_tuple(items->offset, items->offset + items->count);
      counts = nb::cast<std::vector<unsigned long long>>(
          function_(chunk.offset, chunk.count, chunk.total, addresses, sample));
    });
    for (std::size_t output = 0; const std::size_t array : packed_) {
      enqueue_store(*reinterpret_cast<std::uint64_t*>(chunk.produced(array)), counts.at(output++),
                    stream_);
    }
  }

  nb::handle function_;
  cudaStream_t stream_;
  std::vector<std::size_t> packed_;
  Event event_;
};

}  // namespace streamlap::python
