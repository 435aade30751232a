#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"
#include "streamlap/detail/results/row.hpp"
#include "streamlap/detail/runner/benchmark_compat.hpp"
#include "streamlap/detail/runner/core_gauge.hpp"
#include "streamlap/detail/runner/interrupts.hpp"

namespace streamlap {

// Runs cases as Google Benchmark calls for them, and keeps their figures for the reporters. The
// cases, whose names must differ, and the machine must outlive it.
class Session {
 public:
  Session(const std::vector<Case>& cases, Machine& machine, Microseconds warm_up = {});

  // Google Benchmark throws away its first rounds until one takes `min_time`, so those are not
  // verified. It is 0 where every round counts.
  void run(const Case& benchmark, benchmark::State& state, Microseconds min_time);
  void release() { live_.reset(); }

  // Cases not yet measured are dropped, as after Ctrl-C.
  void abandon(std::string cause) { abandoned_ = std::move(cause); }
  // Empty while the run is whole.
  [[nodiscard]] std::string abandoned() const;
  [[nodiscard]] bool any_failed() const;

  // False for a repetition that was dropped.
  [[nodiscard]] bool has_outcome(const BenchmarkRun& run) const;
  [[nodiscard]] Row row_of(const BenchmarkRun& run) const;
  // The repetitions that failed or were skipped, and so are no part of this aggregate.
  [[nodiscard]] std::vector<BenchmarkRun> left_out_of(const BenchmarkRun& aggregate) const;

 private:
  struct Outcome {
    const Case* benchmark = nullptr;
    std::string error;
    std::string skipped;
    std::set<std::string> warnings;
    Microseconds wall{};      // of all calls so far
    Microseconds min_time{};  // 0 once a round has reached it
    // One for each call, empty if it was not measured. The last calls are the repetitions; earlier
    // ones found the number of iterations.
    std::vector<std::optional<Figures>> calls;

    [[nodiscard]] std::span<const std::optional<Figures>> repetitions(
        const BenchmarkRun& run) const {
      return std::span(calls).last(run.repetitions);
    }
  };

  void attempt(Outcome& outcome, benchmark::State& state);
  void measure(Outcome& outcome, benchmark::State& state);

  Machine* machine_;
  Microseconds warm_up_;
  std::map<std::string, Outcome> outcomes_;
  const Case* live_case_ = nullptr;
  std::unique_ptr<Measurement> live_;
  CoreGauge gauge_;
  std::string fatal_case_;
  std::string abandoned_;
};

}  // namespace streamlap
