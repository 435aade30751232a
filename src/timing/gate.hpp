#pragma once

#include <functional>
#include <optional>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/detail/timing/kernels.hpp"

namespace streamlap {

using Enqueue = std::function<void()>;

// Holds a stream with a kernel until the host has enqueued all that is to be timed, which keeps
// the cost of launching out from between the events. What it times must have run once before.
class Gate {
 public:
  // Empty if the gate timed out, because `enqueue` blocked. The work has then run, but not timed.
  std::optional<Microseconds> try_time(cudaStream_t stream, const Enqueue& enqueue);

  // Calls `prepare` before each attempt. After a few time-outs in a row it stays open, as it must
  // where launches block.
  Microseconds time(cudaStream_t stream, const Enqueue& enqueue, const Enqueue& prepare = [] {});

  [[nodiscard]] bool stays_open() const { return stays_open_; }
  void leave_open() { stays_open_ = true; }

  using Flags = GateFlags;

 private:
  PinnedBuffer<Flags> flags_{1};
  TimedEvent start_;
  TimedEvent stop_;
  bool stays_open_ = false;
};

// `CUDA_LAUNCH_BLOCKING=1` or Nsight Compute: found by trying, once.
bool launches_block();

}  // namespace streamlap
