#include "streamlap/detail/timing/gate.hpp"

#include <atomic>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/kernels.hpp"

namespace streamlap {
namespace {

constexpr Microseconds gate_timeout = std::chrono::milliseconds(20);
constexpr int attempts = 3;

}  // namespace

std::optional<Microseconds> Gate::try_time(cudaStream_t stream, const Enqueue& enqueue) {
  Flags& flags = *flags_.data();
  flags = {};
  hold_until_opened(&flags, gate_timeout, stream);
  try {
    start_.record(stream);
    enqueue();
    stop_.record(stream);
  } catch (...) {
    std::atomic_ref(flags.opened) = 1;
    cudaStreamSynchronize(stream);
    throw;
  }
  std::atomic_ref(flags.opened) = 1;
  const Microseconds time = elapsed(start_, stop_);
  return std::atomic_ref(flags.timed_out) == 0 ? std::optional(time) : std::nullopt;
}

Microseconds Gate::time(cudaStream_t stream, const Enqueue& enqueue, const Enqueue& prepare) {
  for (int attempt = 0; attempt < attempts && !stays_open_ && !launches_block(); ++attempt) {
    prepare();
    if (const auto time = try_time(stream, enqueue)) return *time;
  }
  stays_open_ = true;
  prepare();
  return event_time(stream, enqueue);
}

bool launches_block() {
  static const bool blocking = [] {
    const Stream stream("gate probe");
    empty_kernel(stream.get());
    stream.synchronize();
    Gate gate;
    for (int attempt = 0; attempt < attempts; ++attempt) {
      if (gate.try_time(stream.get(), [&] { empty_kernel(stream.get()); })) return false;
    }
    return true;
  }();
  return blocking;
}

}  // namespace streamlap
