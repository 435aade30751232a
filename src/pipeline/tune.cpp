#include "streamlap/tune.hpp"

#include <algorithm>
#include <chrono>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/detail/pipeline/runtime.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

template <class Buffer>
std::shared_ptr<void> shared_buffer(std::size_t bytes) {
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {buffer, buffer->data()};
}

// The arrays again, with copies in place of the outputs, each in its own kind of memory and with
// its own alignment.
class ScratchOutputs {
 public:
  ScratchOutputs(const Shape& shape, const HostArrays& arrays) : arrays_(arrays) {
    for (auto given = arrays.begin(); const Array& array : shape.arrays) {
      if (array.role == Role::partial) continue;
      const HostArray& output = *given++;
      if (!is_written(array.role)) continue;
      const std::size_t skew = reinterpret_cast<std::uintptr_t>(output.data()) % launch_alignment;
      // A view's stand-in is contiguous.
      const bool is_view = output.layout() != nullptr;
      auto* copy =
          static_cast<std::byte*>(allocate(locate(output, array.name),
                                           skew + (is_view ? output.bytes() : output.extent()))) +
          skew;
      const auto moved = [&](const HostArray& own) {
        return is_view ? HostArray(std::span(copy, own.bytes())) : own.moved_to(copy);
      };
      // An input in the same place moves with it.
      for (std::size_t other = 0; other < arrays.size(); ++other) {
        if (arrays[other].data() == output.data()) arrays_[other] = moved(arrays[other]);
      }
      if (goes_up(array.role) || std::ranges::count(arrays, output.data(), &HostArray::data) > 1)
        inputs_.emplace_back(moved(output), output);
    }
  }

  // With the caller's input in those that are updated in place.
  [[nodiscard]] const HostArrays& fresh() const {
    for (const auto& [copy, original] : inputs_) copy_array_async(copy, original, cudaStreamLegacy);
    synchronize_stream(cudaStreamLegacy);
    return arrays_;
  }

 private:
  void* allocate(Place place, std::size_t bytes) {
    if (place == Place::pageable) {
      memory_.emplace_back(
          std::shared_ptr<std::byte[]>(std::make_unique_for_overwrite<std::byte[]>(bytes)));
    } else {
      memory_.push_back(place == Place::pinned ? shared_buffer<PinnedBuffer<std::byte>>(bytes)
                                               : shared_buffer<DeviceBuffer<std::byte>>(bytes));
    }
    return memory_.back().get();
  }

  HostArrays arrays_;
  std::vector<std::pair<HostArray, HostArray>> inputs_;
  std::vector<std::shared_ptr<void>> memory_;
};

}  // namespace

std::string describe(const TuneReport& report) {
  std::string text =
      fmt::format("{} {}\n", report.loaded ? "loaded" : "chose", describe(report.chosen));
  for (const auto& [spec, time, dropped, wrong] : report.trials) {
    const std::string timed = time ? format_duration(*time) : "not timed yet";
    text += fmt::format("  {}: {}\n", describe(spec), dropped.empty() ? timed : dropped);
  }
  return text;
}

Plan tune(Workload& workload, const HostArrays& arrays, const TuneOptions& options) {
  const NvtxRange range("tuning");
  const auto deadline = std::chrono::steady_clock::now() + options.time_budget;
  const Shape shape = workload.shape();
  Runtime runtime({.frames_in_flight = 1,
                   .device_memory = options.device_memory,
                   .pinned_memory = options.pinned_memory,
                   .time_budget = options.time_budget,
                   .tolerance = options.tolerance,
                   .saved_choices = options.saved_choices,
                   .may_register = options.may_register,
                   .compares_outputs = options.compares_outputs,
                   .window_bytes = SIZE_MAX,
                   .devices = options.devices},
                  state_maker_of(workload), {.hurried = true, .profile = options.profile});
  runtime.declare(shape);
  require_match(shape, arrays);
  const DeviceScope scope(options.devices.empty() ? current_device() : options.devices.front());
  const ScratchOutputs scratch(shape, arrays);
  do {
    runtime.run({scratch.fresh(), launch_of(workload)});
  } while (!runtime.is_tuned() && std::chrono::steady_clock::now() < deadline);

  const Plan best = runtime.best_plan();
  if (runtime.report().trials.empty()) {
    warn(
        "constant inputs cannot show that the launch may be divided, so the plan has one chunk and "
        "nothing overlaps. Tune on typical data.");
  }
  if (options.report != nullptr) *options.report = runtime.report();
  return make_plan(shape, best.spec, locate(shape, arrays));
}

}  // namespace streamlap
