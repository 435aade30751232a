#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <vector>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

// The streams, events, buffers and stream states that a plan's steps refer to by index.
struct Resources {
  // Empty means the current device. The caller's context serves its own device.
  explicit Resources(const std::vector<int>& devices);

  // Adds what a plan needs, and keeps the rest. No work may be pending. States are told of a chunk
  // of at least `least_items`.
  void fit(const Plan& plan, const StateMaker& make_state, std::size_t least_items = 0);

  // Makes the plan's other streams wait for the first, and the first wait for the others.
  void fork() const;
  void join() const;

  struct State {
    std::shared_ptr<void> made;
    std::size_t largest_chunk = 0;
  };

  std::vector<Context> contexts;
  std::vector<DeviceBuffer<std::byte>> arenas;
  std::vector<PinnedBuffer<std::byte>> partials;
  std::vector<Stream> streams;
  std::vector<Event> stream_ends;
  std::vector<Event> events;
  // For packed arrays: where a chunk's count lands, and the stream that fetches it and the values.
  PinnedBuffer<unsigned long long> count;
  std::optional<Stream> collecting;
  std::vector<State> states;  // by stream, and destroyed before those
  Capabilities can;

 private:
  void fit_memory(const Plan& plan);
  void fit_streams(const Plan& plan);
  void fit_events(const Plan& plan);
  void fit_states(const Plan& plan, const StateMaker& make_state, std::size_t least_items);

  std::size_t used_devices_ = 1;
  std::size_t used_streams_ = 0;
};

}  // namespace streamlap
