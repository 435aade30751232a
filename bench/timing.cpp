#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "bench/probe.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

constexpr int short_iterations = 100;
constexpr int long_iterations = 5;
constexpr int batch = 64;

// A kernel of fewer ticks of the GPU's clock has no length that a timer could be judged by.
constexpr int min_ticks = 8;

// What `spin(length)` takes on average. It begins anywhere between two ticks, and ends on one.
Microseconds true_length(Microseconds length) {
  const Stream stream("clock tick");
  const PinnedBuffer<std::uint64_t> tick_ns(1);
  read_clock_tick(tick_ns.data(), stream.get());
  stream.synchronize();
  const Microseconds tick = std::chrono::nanoseconds(*tick_ns.data());
  if (length < min_ticks * tick) {
    throw Unsupported(fmt::format("the GPU's clock ticks every {}, too coarse for a kernel of {}",
                                  format_duration(tick), format_duration(length)));
  }
  return (std::ceil(length / tick) - 0.5) * tick;
}

struct Rig {
  Stream stream{"timing"};
  Gate gate;

  Rig() {
    empty_kernel(stream.get());
    stream.synchronize();
  }
  Microseconds gated(Microseconds length) {
    if (launches_block()) throw Unsupported("launches block, so nothing can be gated");
    return gate.time(stream.get(), [&] { spin(length, stream.get()); });
  }
};

struct Timer {
  const char* name;
  Microseconds (*read)(Rig&, Microseconds length);
};

constexpr std::array timers{
    Timer{"host_no_wait",
          [](Rig& rig, Microseconds length) {
            warm_up_calls(rig.stream.get());
            const Microseconds time = host_time([&] { spin(length, rig.stream.get()); });
            rig.stream.synchronize();
            return time;
          }},
    Timer{"host_wait",
          [](Rig& rig, Microseconds length) {
            return host_time([&] {
              spin(length, rig.stream.get());
              rig.stream.synchronize();
            });
          }},
    Timer{"events",
          [](Rig& rig, Microseconds length) {
            return event_time(rig.stream.get(), [&] { spin(length, rig.stream.get()); });
          }},
    Timer{"gated_events", [](Rig& rig, Microseconds length) { return rig.gated(length); }},
    Timer{"gated_less_offset",
          [](Rig& rig, Microseconds length) { return rig.gated(length) - rig.gated({}); }}};

// CUPTI is attached once, and its readings are handed out in turn.
std::function<Reading()> cupti_readings(Workbench& bench, Microseconds length, int count) {
  const Microseconds truth = true_length(length);
  const Rig rig;
  const std::vector<Trace> traces = bench.trace(count, [&] { spin(length, rig.stream.get()); });
  if (traces.empty()) throw Unsupported("CUPTI is not available");
  return [traces, truth, next = std::size_t{0}]() mutable {
    return Reading{.time = traces[next++ % traces.size()].front().length(), .truth = truth};
  };
}

void add_kernel_timers(Suite& suite) {
  for (const int length_us : suite.options().lengths_or({1, 10, 100, 1000, 10000})) {
    const Microseconds length(length_us);
    const int iterations = length_us < 1000 ? short_iterations : long_iterations;
    const auto id = [&](const char* timer) {
      return CaseId{.family = "timing",
                    .workload = "kernel",
                    .variant = timer,
                    .axes = {fmt::format("length_us:{}", length_us)}};
    };
    for (const Timer timer : timers) {
      add_readings(suite, id(timer.name), iterations, [=] {
        return [=, truth = true_length(length), rig = std::make_shared<Rig>()] {
          return Reading{.time = timer.read(*rig, length), .truth = truth};
        };
      });
    }
    add_readings(suite, id("cupti"), iterations, [=, bench = &suite.bench()] {
      return cupti_readings(*bench, length, iterations);
    });
  }
}

// Every reading is a whole number of ticks, so their common divisor is the tick.
Microseconds event_resolution(const Rig& rig) {
  std::int64_t tick_ns = 0;
  for (int step = 1; step <= batch; ++step) {
    const Microseconds reading =
        event_time(rig.stream.get(), [&] { spin(Microseconds(0.1 * step), rig.stream.get()); });
    tick_ns = std::gcd(tick_ns, std::chrono::round<std::chrono::nanoseconds>(reading).count());
  }
  return std::chrono::nanoseconds(tick_ns);
}

void add_event_floors(Suite& suite) {
  const auto add = [&](const char* variant, int iterations, Microseconds (*read)(Rig&)) {
    add_probe<Rig>(suite, {"timing", "event_floor", variant}, iterations,
                   [read](Rig& rig) { return Reading{read(rig)}; });
  };
  add("resolution", 1, [](Rig& rig) { return event_resolution(rig); });
  add("empty_pair", short_iterations, [](Rig& rig) { return event_time(rig.stream.get(), [] {}); });
  add("gated_empty_pair", short_iterations,
      [](Rig& rig) { return rig.gate.time(rig.stream.get(), [] {}); });
  add("gated_empty_kernel", short_iterations, [](Rig& rig) { return rig.gated({}); });
}

template <class Kind>
void add_event_costs(Suite& suite, const char* variant) {
  using Events = std::array<std::optional<Kind>, batch>;
  // Each of the three steps runs on every event, and one of them is timed.
  const auto costs = [](const Rig& rig) {
    Events events;
    const auto each = [&](auto step) {
      return host_time([&] { std::ranges::for_each(events, step); }) / batch;
    };
    const Microseconds create = each([](auto& event) { event.emplace(); });
    const Microseconds record = each([&](auto& event) { event->record(rig.stream.get()); });
    rig.stream.synchronize();
    return std::array{create, record, each([](auto& event) {
                        check(cudaEventQuery(event->get()), "cudaEventQuery");
                      })};
  };
  for (std::size_t step = 0;
       const char* workload : {"event_create", "event_record", "event_query"}) {
    add_probe<Rig>(suite, {"timing", workload, variant}, short_iterations,
                   [costs, step](Rig& rig) { return Reading{costs(rig).at(step)}; });
    ++step;
  }
}

}  // namespace

void add_timing(Suite& suite) {
  add_kernel_timers(suite);
  add_event_floors(suite);
  add_event_costs<TimedEvent>(suite, "timed");
  add_event_costs<Event>(suite, "untimed");
}

}  // namespace streamlap::bench
