#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/suite.hpp"

// The families that measure CUDA itself, and have no output to verify.
namespace streamlap::bench {

// One sample of a probe, and of what it is judged against, taken in the same iteration.
struct Reading {
  Microseconds time{};
  std::optional<Microseconds> truth;   // gives `timer_error_us`
  std::optional<Microseconds> serial;  // gives `speedup`, and says in words whether work overlapped
  std::optional<Microseconds> floor;
};

// `Rig` holds the streams, events and buffers. It is made when the case is set up.
template <class Rig>
using Probe = std::function<Reading(Rig&)>;

void add_readings(Suite& suite, const CaseId& id, int iterations,
                  const std::function<std::function<Reading()>()>& set_up);

template <class Rig>
void add_probe(Suite& suite, const CaseId& id, int iterations, const Probe<Rig>& probe,
               const auto&... rig_arguments) {
  add_readings(suite, id, iterations, [=] {
    return [probe, rig = std::make_shared<Rig>(rig_arguments...)] { return probe(*rig); };
  });
}

// The host's time for `work` and for all that it starts on the device.
Microseconds until_idle(auto&& work) {
  return host_time([&] {
    work();
    synchronize_device();
  });
}

// For a reading that is only the host's calls. After a long wait those take up to five times as
// long, by how much of the driver's code has left the caches meanwhile.
void warm_up_calls(cudaStream_t stream);

// Keeps the calling thread busy, as a computation would.
void work_on_host(Microseconds length);

}  // namespace streamlap::bench
