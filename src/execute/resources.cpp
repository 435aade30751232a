#include "streamlap/detail/execute/resources.hpp"

#include <algorithm>
#include <set>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"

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
    if (taken.size() != 1 || plan.streams == 1) {
      names.push_back(fmt::format("stream {}", names.size()));
    } else if (taken.contains(StepKind::compute)) {
      names.push_back(fmt::format("compute {}", computing++));
    } else {
      names.emplace_back(taken.contains(StepKind::upload) ? "upload" : "download");
    }
  }
  return names;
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

Resources::Resources(const std::vector<int>& devices) {
  for (const int device : devices.empty() ? std::vector{current_device()} : devices)
    contexts.push_back(context_of(device));
  const ContextScope scope(contexts.front());
  can = capabilities();
}

void Resources::fit(const Plan& plan, const StateMaker& make_state, std::size_t least_items) {
  if (contexts.size() < plan.spec.devices) {
    throw std::invalid_argument(fmt::format("the plan is for {} devices, and was given {}",
                                            plan.spec.devices, contexts.size()));
  }
  if (std::exchange(used_devices_, plan.spec.devices) != plan.spec.devices) {
    states.clear();
    streams.clear();
    stream_ends.clear();
    events.clear();
  }
  const ContextScope scope(contexts.front());
  fit_memory(plan);
  fit_streams(plan);
  fit_events(plan);
  fit_states(plan, make_state, least_items);
}

void Resources::fit_memory(const Plan& plan) {
  arenas.resize(std::max(arenas.size(), used_devices_));
  for (std::size_t device = 0; device < used_devices_; ++device) {
    const ContextScope scope(contexts[device]);
    grow(arenas[device], plan.arena_bytes, plan.spec.device_memory, allocate_arena);
  }
  for (std::size_t partial = 0; const Array& array : plan.shape.arrays) {
    if (array.role != Role::partial) continue;
    partials.resize(std::max(partials.size(), partial + 1));
    grow(partials[partial++], host_bytes(plan.shape, array, plan.chunks.size()), SIZE_MAX,
         [](std::size_t bytes) { return PinnedBuffer<std::byte>(bytes); });
  }
}

void Resources::fit_streams(const Plan& plan) {
  while (streams.size() < plan.streams) {
    const ContextScope scope(contexts[plan.device_of(Lane::stream(streams.size()))]);
    stream_ends.resize(streams.size() + 1);
    streams.emplace_back("");
  }
  used_streams_ = plan.streams;
  if (NvtxRange::is_heard()) {
    for (std::size_t stream = 0; const std::string& name : stream_names(plan))
      streams[stream++].rename(name);
  }
  if (has_role(plan.shape, Role::packed) && !collecting) {
    count = PinnedBuffer<unsigned long long>(1);
    collecting.emplace("collect");
  }
}

// An event can only be recorded on the device that it was made on.
void Resources::fit_events(const Plan& plan) {
  if (used_devices_ == 1) return events.resize(std::max(events.size(), plan.events));
  std::vector<std::size_t> recording_device(plan.events);
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::record) recording_device.at(step.event) = plan.device_of(step.lane);
  }
  events.clear();
  for (const std::size_t device : recording_device) {
    const ContextScope scope(contexts[device]);
    events.emplace_back();
  }
}

void Resources::fit_states(const Plan& plan, const StateMaker& make_state,
                           std::size_t least_items) {
  states.resize(streams.size());
  if (!make_state) return;
  const std::size_t largest =
      std::max(least_items, std::ranges::max(plan.chunks, {}, &Piece::count).count);
  for (const Step& step : plan.steps) {
    if (step.kind != StepKind::compute) continue;
    State& state = states.at(step.lane.index);
    if (state.largest_chunk >= largest) continue;
    const ContextScope scope(contexts[plan.device_of(step.lane)]);
    state = {};
    state = {make_state({streams[step.lane.index].get(), largest}), largest};
  }
}

void Resources::fork() const {
  if (used_streams_ > 1) stream_ends.front().record(streams.front().get());
  for (std::size_t stream = 1; stream < used_streams_; ++stream)
    stream_wait(streams[stream].get(), stream_ends.front());
}

void Resources::join() const {
  for (std::size_t stream = 1; stream < used_streams_; ++stream) {
    stream_ends[stream].record(streams[stream].get());
    stream_wait(streams.front().get(), stream_ends[stream]);
  }
}

}  // namespace streamlap
