#include "bench/probe.hpp"

#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap::bench {
namespace {

// Two equal tasks give 1 in turn and 2 at once.
const char* in_words(double speedup) {
  if (speedup >= 1.5) return "concurrent";
  return speedup >= 1.1 ? "partly concurrent" : "serialised";
}

class ProbeMeasurement : public Measurement {
 public:
  explicit ProbeMeasurement(std::function<Reading()> read) : read_(std::move(read)) {
    const NvtxRange range("warm-up");
    read_();
  }

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    const Reading reading = read_();
    if (reading.truth) truth_.add(*reading.truth);
    if (reading.serial) serial_.add(*reading.serial);
    if (reading.floor) floor_.add(*reading.floor);
    return reading.time;
  }

  Figures conclude(Microseconds mean) override {
    Figures figures;
    if (!floor_.empty()) figures.set_floor(floor_.take(), mean);
    if (!truth_.empty()) {
      const Microseconds truth = truth_.take();
      figures.timer_error_us = (mean - truth).count();
      figures.label = fmt::format("reads {} for {}", format_duration(mean), format_duration(truth));
    }
    if (!serial_.empty()) {
      figures.set_serial(serial_.take(), mean);
      figures.label = in_words(figures.speedup.value_or(0));
    }
    return figures;
  }

 private:
  std::function<Reading()> read_;
  RunningMean truth_;
  RunningMean serial_;
  RunningMean floor_;
};

}  // namespace

void add_readings(Suite& suite, const CaseId& id, int iterations,
                  const std::function<std::function<Reading()>()>& set_up) {
  suite.add({.id = id,
             .set_up = [set_up] { return std::make_unique<ProbeMeasurement>(set_up()); },
             .iterations = iterations});
}

void warm_up_calls(cudaStream_t stream) {
  for (int call = 0; call < 2; ++call) event_time(stream, [&] { spin({}, stream); });
}

void work_on_host(Microseconds length) {
  const auto end = std::chrono::steady_clock::now() + length;
  while (std::chrono::steady_clock::now() < end) {
  }
}

}  // namespace streamlap::bench
