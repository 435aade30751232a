#include <array>
#include <atomic>
#include <semaphore>

#include <fmt/format.h>
#include <unistd.h>

#include "bench/families.hpp"
#include "bench/probe.hpp"
#include "bench/thread_masks.hpp"
#include "kernels/progress.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap::bench {
namespace {

constexpr int hops = 16;
constexpr unsigned polls_between_checks = 1U << 22U;

// A wait that sleeps is woken through the driver's threads, and takes twice as long while they
// share a core with the GPU's interrupts. The scheduler can leave them there for a whole run, or
// never put them there, so they visit the cores in turn instead.
class TourOfCores {
 public:
  void before_wait() {
    if (waits_ % waits_on_a_core == 0)
      confine_threads({cores_[waits_ / waits_on_a_core % cores_.size()]}, gettid());
    ++waits_;
  }

 private:
  static constexpr std::size_t waits_on_a_core = 50;  // the first after a move is slower
  Cores cores_ = allowed_cores();
  ThreadMasks restorer_;
  std::size_t waits_ = 0;
};

struct Rig {
  Stream stream{"sync"};
  Stream other{"sync, other side"};
  Event event;
  TimedEvent timed_event;
  BasicEvent<cudaEventDisableTiming | cudaEventBlockingSync> blocking_event;
  PinnedBuffer<unsigned> counter{1};
  std::binary_semaphore called{0};
  Gate gate;
  TourOfCores tour;

  Rig() {
    *counter.data() = 0;
    empty_kernel(stream.get());
    stream.synchronize();
  }
  ~Rig() { cudaStreamSynchronize(stream.get()); }
  Rig(const Rig&) = delete;
  Rig& operator=(const Rig&) = delete;
};

bool finished(cudaError_t status) {
  if (status != cudaErrorNotReady) check(status, "polling");
  return status == cudaSuccess;
}

template <auto event>
void wait_for(Rig& rig) {
  (rig.*event).record(rig.stream.get());
  (rig.*event).synchronize();
}

void poll_event(Rig& rig) {
  rig.event.record(rig.stream.get());
  while (!finished(cudaEventQuery(rig.event.get()))) {
  }
}

// After a fault neither a host function nor a kernel reports, so both waits also ask the stream.
void wait_for_host_function(Rig& rig) {
  check(cudaLaunchHostFunc(
            rig.stream.get(), [](void* self) { static_cast<Rig*>(self)->called.release(); }, &rig),
        "cudaLaunchHostFunc");
  while (!rig.called.try_acquire_for(std::chrono::seconds(1)))
    finished(cudaStreamQuery(rig.stream.get()));
}

void launch_and_poll_counter(Rig& rig, Microseconds length) {
  const std::atomic_ref counter(*rig.counter.data());
  const unsigned next = counter + 1;
  kernels::spin_then_report(length, rig.counter.data(), next, rig.stream.get());
  for (unsigned polls = 1; counter != next; ++polls) {
    if (polls % polls_between_checks == 0) finished(cudaStreamQuery(rig.stream.get()));
  }
}

template <void (*wait)(Rig&)>
void launch_and(Rig& rig, Microseconds length) {
  spin(length, rig.stream.get());
  wait(rig);
}

void wait_for_device(Rig& /*rig*/) { synchronize_device(); }
void wait_for_stream(Rig& rig) { rig.stream.synchronize(); }

struct Method {
  const char* name;
  void (*launch_and_wait)(Rig&, Microseconds);
};

constexpr std::array methods{Method{"device", launch_and<wait_for_device>},
                             Method{"stream", launch_and<wait_for_stream>},
                             Method{"event", launch_and<wait_for<&Rig::event>>},
                             Method{"timed_event", launch_and<wait_for<&Rig::timed_event>>},
                             Method{"blocking_event", launch_and<wait_for<&Rig::blocking_event>>},
                             Method{"event_query", launch_and<poll_event>},
                             Method{"host_function", launch_and<wait_for_host_function>},
                             Method{"pinned_counter", launch_and_poll_counter}};

// The time of one link in a chain of empty kernels, which changes stream at each link or never.
Reading chain_link(Rig& rig, bool changes_stream) {
  const auto chain = [&] {
    for (int hop = 0; hop < hops; ++hop) {
      const bool away = changes_stream && hop % 2 == 1;
      empty_kernel((away ? rig.other : rig.stream).get());
      if (!changes_stream) continue;
      rig.event.record((away ? rig.other : rig.stream).get());
      stream_wait((away ? rig.stream : rig.other).get(), rig.event);
    }
  };
  return {rig.gate.time(rig.stream.get(), chain) / hops};
}

}  // namespace

void add_sync(Suite& suite) {
  // An empty kernel shows the latency, and a long one whether the thread spins or sleeps.
  for (const Method method : methods) {
    for (const int length_us : suite.options().lengths_or({0, 1000})) {
      add_probe<Rig>(suite,
                     {.family = "sync",
                      .workload = "wait",
                      .variant = method.name,
                      .axes = {fmt::format("length_us:{}", length_us)}},
                     length_us == 0 ? 2000 : 100, [=](Rig& rig) {
                       rig.tour.before_wait();
                       return Reading{host_time(
                           [&] { method.launch_and_wait(rig, Microseconds(length_us)); })};
                     });
    }
  }
  for (const bool changes_stream : {true, false}) {
    add_probe<Rig>(suite, {"sync", "hop", changes_stream ? "wait_event" : "same_stream"}, 100,
                   [=](Rig& rig) { return chain_link(rig, changes_stream); });
  }
}

}  // namespace streamlap::bench
