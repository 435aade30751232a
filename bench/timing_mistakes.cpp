#include <array>

#include "bench/families.hpp"
#include "bench/probe.hpp"
#include "kernels/fdtd/fdtd.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"

// Each function takes the wrong reading or the right one, of the same work.
namespace streamlap::bench {
namespace {

constexpr int iterations = 10;
constexpr Microseconds length = std::chrono::milliseconds(1);
constexpr std::size_t fdtd_cells = 1024;
constexpr std::size_t fdtd_steps = 200;
constexpr std::size_t upload_bytes = 8 * mebi;

struct Rig {
  std::array<Stream, 4> streams{Stream("work 0"), Stream("work 1"), Stream("work 2"),
                                Stream("work 3")};
  PinnedBuffer<std::byte> host{streams.size() * upload_bytes};
  DeviceBuffer<std::byte> device{host.size()};

  Rig() {
    fill_async(device.data(), 0, device.size(), stream());
    synchronize_device();
  }
  [[nodiscard]] cudaStream_t stream(std::size_t index = 0) const { return streams.at(index).get(); }
};

Reading other_stream(Rig& rig, bool wrong) {
  return {.time = event_time(rig.stream(wrong ? 1 : 0), [&] { spin(length, rig.stream()); }),
          .truth = length};
}

Reading events_in_loop(Rig& rig, bool wrong) {
  auto* values = reinterpret_cast<double*>(rig.device.data());
  const kernels::FdtdSteps one_step{fdtd_cells, 1, values, values + (3 * fdtd_cells),
                                    values + (2 * fdtd_cells)};
  Reading reading;
  reading.truth = host_time([&] {
    TimedEvent start;
    TimedEvent stop;
    start.record(rig.stream());
    for (std::size_t step = 0; step < fdtd_steps; ++step) {
      if (wrong) {
        start = TimedEvent();
        stop = TimedEvent();
        start.record(rig.stream());
      }
      kernels::fdtd_stepwise(one_step, rig.stream());
      if (wrong || step + 1 == fdtd_steps) stop.record(rig.stream());
    }
    reading.time = elapsed(start, stop);
  });
  return reading;
}

// Events are stamped when the stream reaches them, so behind a kernel both are stamped together.
Reading host_work(Rig& rig, bool wrong) {
  const auto work = [] { work_on_host(length); };
  spin(2 * length, rig.stream());
  return {.time = wrong ? event_time(rig.stream(), work) : host_time(work), .truth = length};
}

Reading never_recorded(Rig& rig, bool wrong) {
  const Event done;
  const Microseconds time = host_time([&] {
    spin(length, rig.stream());
    if (!wrong) done.record(rig.stream());
    done.synchronize();
  });
  return {.time = time, .truth = length};
}

// Uploads on several streams queue for one engine, and each pair of events counts the queueing.
Reading summed_spans(Rig& rig, bool wrong) {
  const auto upload = [&](std::size_t offset, std::size_t bytes, cudaStream_t stream) {
    copy_async(rig.device.data() + offset, rig.host.data() + offset, bytes, cudaMemcpyHostToDevice,
               stream);
  };
  const std::array<TimedEvent, 4> starts;
  const std::array<TimedEvent, 4> stops;
  for (std::size_t part = 0; part < rig.streams.size(); ++part) {
    // As in a pipeline. After a copy, an event would queue with the copies and be stamped late.
    empty_kernel(rig.stream(part));
    starts.at(part).record(rig.stream(part));
    upload(part * upload_bytes, upload_bytes, rig.stream(part));
    stops.at(part).record(rig.stream(part));
  }
  Microseconds sum{};
  Microseconds span{};
  for (std::size_t part = 0; part < rig.streams.size(); ++part) {
    sum += elapsed(starts.at(part), stops.at(part));
    span = std::max(span, elapsed(starts.front(), stops.at(part)));
  }
  return {.time = wrong ? sum : span,
          .truth = event_time(rig.stream(), [&] { upload(0, rig.host.size(), rig.stream()); })};
}

}  // namespace

void add_timing_mistakes(Suite& suite) {
  const auto add = [&](const char* workload, Reading (*read)(Rig&, bool)) {
    for (const bool wrong : {true, false}) {
      add_probe<Rig>(suite, {"timing", workload, wrong ? "wrong" : "right"}, iterations,
                     [=](Rig& rig) {
                       for (const std::size_t index : {1, 0}) warm_up_calls(rig.stream(index));
                       const Reading reading = read(rig, wrong);
                       synchronize_device();
                       return reading;
                     });
    }
  };
  add("other_stream", other_stream);
  add("events_in_loop", events_in_loop);
  add("host_work", host_work);
  add("never_recorded", never_recorded);
  add("summed_spans", summed_spans);
}

}  // namespace streamlap::bench
