#include "streamlap/tune.hpp"

#include <fmt/format.h>

#include "streamlap/detail/execute/bound_arrays.hpp"
#include "streamlap/detail/tune/outputs.hpp"
#include "streamlap/detail/tune/tuner.hpp"

namespace streamlap {
namespace {

int first_device(const TuneOptions& options) {
  return options.devices.empty() ? current_device() : options.devices.front();
}

Plan tuned_plan(const Workload& workload, const HostArrays& arrays, const Placement& placement,
                TuneOptions options) {
  const Shape shape = workload.shape();
  options.device_memory = device_memory_or_most(options.device_memory);
  const TuneRequest request{
      .placement = placement, .threads = usable_cores(), .longest = shape.items};
  return make_plan(shape, choose_plan(workload, arrays, request, options).spec, placement.places);
}

}  // namespace

std::string describe(const TuneReport& report) {
  std::string text =
      fmt::format("{} {}\n", report.loaded ? "loaded" : "chose", describe(report.chosen));
  for (const auto& [spec, time, dropped, wrong] : report.trials) {
    const std::string timed = time ? format_duration(*time) : "checked";
    text += fmt::format("  {}: {}\n", describe(spec), dropped.empty() ? timed : dropped);
  }
  return text;
}

Plan tune_in_place(Workload& workload, const HostArrays& arrays, Memory memory,
                   const TuneOptions& options) {
  const DeviceScope scope(first_device(options));
  const Shape shape = workload.shape();
  validate(shape);
  Placement placement = placement_of(shape, arrays, shape);
  if (!starts_pinned(memory)) placement.places = places_on_device(shape, arrays);
  placement.memory = starts_pinned(memory) ? Memory::pinned : memory;
  TuneOptions asked = options;
  asked.may_register |= memory == Memory::registered;
  return tuned_plan(workload, arrays, placement, asked);
}

Plan tune(Workload& workload, const HostArrays& arrays, const TuneOptions& options) {
  const DeviceScope scope(first_device(options));
  const Shape shape = workload.shape();
  validate(shape);
  const Placement placement = placement_of(shape, arrays, shape);
  const ScratchOutputs scratch(shape, arrays);
  return tuned_plan(workload, scratch.arrays(), placement, options);
}

}  // namespace streamlap
