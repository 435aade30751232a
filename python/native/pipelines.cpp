// The pipelines of streamlap_cuda._native.
#include "pipelines.hpp"

#include <functional>
#include <memory>

#include <unistd.h>

#include "launches.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/pipeline/runtime.hpp"

namespace streamlap::python {
namespace {

class NativePipeline {
 public:
  NativePipeline(int device, std::size_t device_memory, std::optional<double> tolerance,
                 bool checked, std::size_t batch, std::optional<std::size_t> sample_bytes,
                 bool tiny_chunks)
      : device_(device),
        batch_(batch),
        runtime_(std::make_unique<Runtime>(
            PipelineOptions{
                .frames_in_flight = 1, .device_memory = device_memory, .compares_outputs = checked},
            StateMaker(),
            FrontEnd{.rules = {.share = tolerance,
                               .ignores_offset = true,
                               .chunk_bytes = sample_bytes.value_or(CheckRules().chunk_bytes),
                               .tries_tiny_chunks = tiny_chunks},
                     .refuses_undivided = true})) {}

  NativePipeline(const NativePipeline&) = delete;
  NativePipeline& operator=(const NativePipeline&) = delete;

  ~NativePipeline() {
    // The child of a fork has neither the threads nor the CUDA context that would be waited for.
    if (getpid() != process_) std::ignore = runtime_.release();
    const nb::gil_scoped_release released;
    runtime_.reset();
  }

  Counts run(const std::vector<Declaration>& declarations, std::size_t signature,
             const std::vector<PythonView>& arrays, nb::handle function, std::uintptr_t stream,
             bool is_ready) {
    return without_gil([&] {
      constexpr std::size_t past_any_memory = std::size_t{1} << 52U;
      // Indexing by a mask, for one, makes the host wait.
      Shape longest{.arrays = arrays_of(declarations),
                    .waits_on_host = true,
                    .mappable = false,
                    .batch = batch_};
      longest.items = past_any_memory / bytes_per_item(longest);
      runtime_->declare(longest, signature);
      const DeviceScope scope(device_);
      const FrameworkLaunch launch(function, stream, longest.arrays);
      return runtime_->run(
          {views_of(arrays), std::cref(launch), pointer_from<cudaStream_t>(stream)}, is_ready);
    });
  }

  [[nodiscard]] std::string report() const { return describe(runtime_->report()); }

 private:
  int device_;
  std::size_t batch_;
  pid_t process_ = getpid();
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace

void bind_pipelines(nb::module_& module) {
  const nb::exception<LaunchFault> launch_fault(module, "LaunchFaultError", PyExc_ValueError);
  nb::class_<NativePipeline>(module, "Pipeline")
      .def(nb::init<int, std::size_t, std::optional<double>, bool, std::size_t,
                    std::optional<std::size_t>, bool>(),
           nb::arg("device"), nb::arg("device_memory"), nb::arg("tolerance").none(),
           nb::arg("checked"), nb::arg("batch"), nb::arg("sample_bytes").none(),
           nb::arg("tiny_chunks"))
      .def("run", &NativePipeline::run)
      .def("report", &NativePipeline::report);
}

}  // namespace streamlap::python
