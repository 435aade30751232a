#include "streamlap/detail/execute/resources.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/tasks.hpp"

namespace streamlap {
namespace {

// A stream that takes one kind of step is named after it.
std::vector<std::string> stream_names(const Plan& plan) {
  std::vector<std::set<StepKind>> kinds(plan.streams);
  for (const Step& step : plan.steps) {
    if (!step.lane.on_host && step.kind <= StepKind::download)
      kinds.at(step.lane.index).insert(step.kind);
  }
  std::vector<std::string> names;
  std::size_t computing = 0;
  for (const std::set<StepKind>& taken : kinds) {
    if (taken.size() != 1 || plan.streams == 1 || plan.pooled) {
      names.push_back(fmt::format("stream {}", names.size()));
    } else if (taken.contains(StepKind::compute)) {
      names.push_back(fmt::format("compute {}", computing++));
    } else {
      names.emplace_back(taken.contains(StepKind::upload) ? "upload" : "download");
    }
  }
  return names;
}

std::set<std::size_t> launching_streams(const Plan& plan) {
  std::set<std::size_t> streams;
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::compute) streams.insert(step.lane.index);
  }
  if (plan.pooled && streams.contains(any_stream.index)) {
    for (std::size_t stream = any_stream.index; stream < plan.streams; ++stream)
      streams.insert(stream);
  }
  return streams;
}

// Freeing waits for the whole device, so a buffer that has to grow takes some room to spare.
template <class Buffer>
void grow(Buffer& buffer, std::size_t bytes, std::size_t limit, auto allocate) {
  if (buffer.size() >= bytes) return;
  const std::size_t roomy = std::min(buffer.size() + (buffer.size() / 4), limit);
  buffer = {};
  buffer = allocate(std::max(bytes, roomy));
}

}  // namespace

Resources::Resources(const Plan& plan, std::vector<int> ordinals) : ordinals_(std::move(ordinals)) {
  if (ordinals_.empty()) ordinals_.push_back(current_device());
  const DeviceScope scope(ordinals_.front());
  can = capabilities();
  near_cores = cores_near_device();
  fit(plan);
}

void Resources::fit(const Plan& plan) {
  if (ordinals_.size() < plan.spec.devices) {
    throw std::invalid_argument(fmt::format("the plan is for {} devices, and was given {}",
                                            plan.spec.devices, ordinals_.size()));
  }
  if (devices.size() != plan.spec.devices) {
    streams.clear();
    stream_ends.clear();
    events.clear();
    devices.assign(ordinals_.begin(), ordinals_.begin() + static_cast<int>(plan.spec.devices));
  }
  const DeviceScope scope(devices.front());
  fit_memory(plan);
  fit_streams(plan);
  fit_events(plan);
}

void Resources::fit_memory(const Plan& plan) {
  // Pinned memory comes from the NUMA node of the thread that asks for it.
  const auto pin = [&](std::size_t bytes) {
    const CoreScope near(near_cores);
    return PinnedBuffer<std::byte>(bytes);
  };
  arenas.resize(devices.size());
  staging.resize(plan.staging_bytes == 0 ? staging.size() : devices.size());
  for (std::size_t device = 0; device < devices.size(); ++device) {
    use_device(devices[device]);
    if (borrowed_arena == nullptr) {
      grow(arenas[device], plan.arena_bytes, plan.spec.device_memory, allocate_arena);
    }
    if (plan.staging_bytes != 0) {
      grow(staging[device], plan.staging_bytes, plan.spec.pinned_memory / devices.size(), pin);
    }
  }
  mirrors.resize(plan.shape.arrays.size());
  for (std::size_t index = 0, partial = 0; const Array& array : plan.shape.arrays) {
    const std::size_t bytes = host_bytes(plan.shape, array, plan.chunks.size());
    if (array.role == Role::partial) {
      partials.resize(std::max(partials.size(), partial + 1));
      grow(partials[partial++], bytes, SIZE_MAX, pin);
    } else if (plan.place_of(index) == Place::mirrored) {
      grow(mirrors[index], bytes, SIZE_MAX, pin);
    }
    ++index;
  }
}

void Resources::fit_streams(const Plan& plan) {
  for (std::size_t stream = 0; const std::string& name : stream_names(plan)) {
    use_device(devices[plan.device_of(Lane::stream(stream))]);
    if (stream == stream_ends.size()) stream_ends.emplace_back();
    if (stream == streams.size()) streams.emplace_back(name);
    streams[stream++].rename(name);
  }
  used_streams_ = plan.streams;
  if (has_role(plan.shape, Role::packed) && !collecting) {
    count = PinnedBuffer<unsigned long long>(1);
    collecting.emplace("collect");
  }
}

void Resources::fit_events(const Plan& plan) {
  // An event can only be recorded on the device that it was made on.
  std::vector<std::size_t> recording_device(plan.events);
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::record) recording_device.at(step.event) = plan.device_of(step.lane);
  }
  if (devices.size() > 1) events.clear();
  while (events.size() < plan.events) {
    use_device(devices[recording_device[events.size()]]);
    events.emplace_back();
  }
}

void Resources::fork(cudaEvent_t event) const {
  for (std::size_t stream = 1; stream < used_streams_; ++stream) {
    check(cudaStreamWaitEvent(streams[stream].get(), event, cudaEventWaitDefault),
          "cudaStreamWaitEvent");
  }
}

void Resources::join() const {
  for (std::size_t stream = 1; stream < used_streams_; ++stream) {
    stream_ends[stream].record(streams[stream].get());
    stream_ends[stream].hold_back(streams.front().get());
  }
}

void StreamStates::fit(const Workload& workload, const Plan& plan, const Resources& resources,
                       std::size_t least_items) {
  const std::size_t largest =
      std::max(least_items, std::ranges::max(plan.chunks, {}, &Piece::count).count);
  states_.resize(std::max(states_.size(), plan.streams));
  for (const std::size_t stream : launching_streams(plan)) {
    Entry& entry = states_.at(stream);
    if (entry.largest_chunk >= largest) continue;
    const DeviceScope scope(resources.devices[plan.device_of(Lane::stream(stream))]);
    entry = {};
    entry = {workload.make_stream_state({resources.streams[stream].get(), largest}), largest};
  }
}

}  // namespace streamlap
