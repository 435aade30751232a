#include "streamlap/detail/execute/resources.hpp"

#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"

namespace streamlap {
namespace {

std::string stream_name(const Plan& plan, std::size_t stream) {
  const std::size_t local = stream / plan.spec.devices;
  if (!uses_engines(plan.spec.schedule)) return fmt::format("stream {}", stream);
  if (local >= 2) return fmt::format("compute {}", local - 2);
  return local == 0 ? "upload" : "download";
}

}  // namespace

Resources::Resources(const Plan& plan, std::vector<int> ordinals) : devices(std::move(ordinals)) {
  if (devices.empty()) devices.push_back(current_device());
  if (devices.size() < plan.spec.devices) {
    throw std::invalid_argument(fmt::format("the plan is for {} devices, and was given {}",
                                            plan.spec.devices, devices.size()));
  }
  devices.resize(plan.spec.devices);
  const DeviceScope scope(devices.front());

  for (const int device : devices) {
    use_device(device);
    arenas.push_back(allocate_arena(plan.arena_bytes));
    if (plan.spec.memory == Memory::staged) staging.emplace_back(plan.arena_bytes);
  }
  for (const Array& array : plan.shape.arrays) {
    if (array.role == Role::partial) partials.emplace_back(array.bytes * plan.chunks.size());
  }
  for (std::size_t stream = 0; stream < plan.streams; ++stream) {
    use_device(devices[plan.device_of(Lane::stream(stream))]);
    streams.emplace_back(stream_name(plan, stream));
    stream_ends.emplace_back();
  }
  // An event can only be recorded on the device that it was made on.
  std::vector<std::size_t> recording_device(plan.events);
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::record) recording_device.at(step.event) = plan.device_of(step.lane);
  }
  for (const std::size_t device : recording_device) {
    use_device(devices[device]);
    events.emplace_back();
  }
}

void Resources::fork(cudaEvent_t event) const {
  for (std::size_t stream = 1; stream < streams.size(); ++stream) {
    check(cudaStreamWaitEvent(streams[stream].get(), event, cudaEventWaitDefault),
          "cudaStreamWaitEvent");
  }
}

void Resources::join() const {
  for (std::size_t stream = 1; stream < streams.size(); ++stream) {
    stream_ends[stream].record(streams[stream].get());
    stream_ends[stream].hold_back(streams.front().get());
  }
}

}  // namespace streamlap
