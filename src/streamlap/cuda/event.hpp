#pragma once

#include <chrono>

#include "streamlap/cuda/error.hpp"
#include "streamlap/plan/time.hpp"

namespace streamlap {

template <unsigned flags>
class BasicEvent {
 public:
  BasicEvent() {
    cudaEvent_t event = nullptr;
    check(cudaEventCreateWithFlags(&event, flags), "cudaEventCreate");
    handle_.reset(event);
  }

  [[nodiscard]] cudaEvent_t get() const { return handle_.get(); }
  void record(cudaStream_t stream) const {
    check(cudaEventRecord(get(), stream), "cudaEventRecord");
  }
  void hold_back(cudaStream_t stream) const {
    check(cudaStreamWaitEvent(stream, get(), cudaEventWaitDefault), "cudaStreamWaitEvent");
  }
  void synchronize() const { check(cudaEventSynchronize(get()), "cudaEventSynchronize"); }

 private:
  Owned<cudaEvent_t, cudaEventDestroy> handle_;
};

using Event = BasicEvent<cudaEventDisableTiming>;
using TimedEvent = BasicEvent<cudaEventDefault>;

// Waits for `stop`.
inline Microseconds elapsed(const TimedEvent& start, const TimedEvent& stop) {
  stop.synchronize();
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), stop.get()), "cudaEventElapsedTime");
  return std::chrono::duration<double, std::milli>(milliseconds);
}

// Includes the launch's way to the GPU, unless the stream is busy meanwhile.
Microseconds event_time(cudaStream_t stream, auto&& enqueue) {
  const TimedEvent start;
  const TimedEvent stop;
  start.record(stream);
  enqueue();
  stop.record(stream);
  return elapsed(start, stop);
}

}  // namespace streamlap
