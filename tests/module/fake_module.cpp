// Both extension modules as one file on one fake GPU, and a third through which tests reach it.
#include "python/native/copies.cpp"     // NOLINT(*-suspicious-include)
#include "python/native/exports.cpp"    // NOLINT(*-suspicious-include)
#include "python/native/native.cpp"     // NOLINT(*-suspicious-include)
#include "python/native/pipelines.cpp"  // NOLINT(*-suspicious-include)
#include "python/native/suite.cpp"      // NOLINT(*-suspicious-include)
#include "python/native/views.cpp"      // NOLINT(*-suspicious-include)
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap::python {
namespace {

void reset(bool lazy, std::uint64_t seed, int devices, std::size_t device_memory) {
  fake_gpu::reset({.order = lazy ? fake_gpu::Order::lazy : fake_gpu::Order::eager,
                   .seed = seed,
                   .devices = devices,
                   .device_memory = device_memory});
}

template <class Kind>
std::uintptr_t allocate(std::size_t bytes) {
  void* pointer = nullptr;
  check(Kind::allocate(&pointer, bytes), "allocating");
  return reinterpret_cast<std::uintptr_t>(pointer);
}

std::uintptr_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cudaStreamCreate");
  return reinterpret_cast<std::uintptr_t>(stream);
}

// The kernel is a Python function, so it cannot run while whoever waits for it holds the GIL.
void launch(std::uintptr_t stream, nb::handle kernel,
            const std::vector<std::tuple<std::uintptr_t, std::size_t>>& touches) {
  std::vector<fake_gpu::Bytes> ranges;
  ranges.reserve(touches.size());
  for (const auto& [address, bytes] : touches)
    ranges.push_back({pointer_from<void*>(address), bytes});
  fake_gpu::launch(
      pointer_from<cudaStream_t>(stream), [kernel] { with_gil([&] { kernel(); }); }, ranges);
  check_launch("a stand-in's kernel");
}

}  // namespace

NB_MODULE(_fake, module) {
  const nb::call_guard<nb::gil_scoped_release> waits;
  module.def("reset", reset, waits);
  module.def("allocate", allocate<DeviceMemory>, waits);
  module.def("allocate_pinned", allocate<PinnedMemory>, waits);
  module.def("new_stream", new_stream, waits);
  module.def("launch", launch, waits);
  module.def("lose_context", [] { fake_gpu::lose_context(); }, waits);
  module.def("violations", fake_gpu::violations, waits);
  module.def("live_streams", [] { return fake_gpu::live().streams; }, waits);
}

}  // namespace streamlap::python
