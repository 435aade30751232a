#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

// The streams, events and buffers that a plan's steps refer to by index.
struct Resources {
  // `ordinals` names the plan's devices; empty means the current one.
  Resources(const Plan& plan, std::vector<int> ordinals);

  // Adds what another plan needs, and keeps the rest. No work may be pending.
  void fit(const Plan& plan);

  // Makes the plan's other streams wait for `event`, and the first stream wait for the others.
  void fork(cudaEvent_t event) const;
  void join() const;

  [[nodiscard]] std::byte* arena(std::size_t device) const {
    return borrowed_arena != nullptr ? borrowed_arena : arenas[device].data();
  }

  std::vector<int> devices;
  std::vector<DeviceBuffer<std::byte>> arenas;
  std::vector<PinnedBuffer<std::byte>> staging;
  std::vector<PinnedBuffer<std::byte>> partials;
  std::vector<Stream> streams;
  std::vector<Event> stream_ends;
  std::vector<Event> events;

  std::vector<PinnedBuffer<std::byte>> mirrors;  // by array
  // For packed arrays: where a chunk's count lands, and the stream that fetches it and the values.
  PinnedBuffer<unsigned long long> count;
  std::optional<Stream> collecting;
  std::byte* borrowed_arena = nullptr;  // the caller's device memory, in place of an arena
  Capabilities can;
  Cores near_cores;

 private:
  void fit_memory(const Plan& plan);
  void fit_streams(const Plan& plan);
  void fit_events(const Plan& plan);

  std::vector<int> ordinals_;
  std::size_t used_streams_ = 0;
};

// What a workload has made for each stream that launches it.
class StreamStates {
 public:
  // Makes those that the plan lacks, or whose chunks have grown. They are told of a chunk of at
  // least `least_items`.
  void fit(const Workload& workload, const Plan& plan, const Resources& resources,
           std::size_t least_items = 0);

  [[nodiscard]] void* of(std::size_t stream) const { return states_.at(stream).state.get(); }

 private:
  struct Entry {
    std::shared_ptr<void> state;
    std::size_t largest_chunk = 0;
  };

  std::vector<Entry> states_;
};

}  // namespace streamlap
