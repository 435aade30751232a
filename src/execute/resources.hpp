#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {

// What a plan's numbers stand for.
struct Resources {
  // `ordinals` names the plan's devices; empty means the current one.
  Resources(const Plan& plan, std::vector<int> ordinals);

  // Makes the other streams wait for `event`, and the first stream wait for the others.
  void fork(cudaEvent_t event) const;
  void join() const;

  std::vector<int> devices;
  std::vector<DeviceBuffer<std::byte>> arenas;
  std::vector<PinnedBuffer<std::byte>> staging;
  std::vector<PinnedBuffer<std::byte>> partials;
  std::vector<Stream> streams;
  std::vector<Event> stream_ends;
  std::vector<Event> events;
};

}  // namespace streamlap
