#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/measure/machine.hpp"
#include "streamlap/detail/results/row.hpp"
#include "streamlap/detail/runner/benchmark_compat.hpp"

namespace streamlap {

// Runs cases as Google Benchmark calls for them, and keeps what its counters cannot carry.
class Session {
 public:
  Session(const std::vector<Case>& cases, Machine& machine);

  void run(const Case& benchmark, benchmark::State& state);
  void release() { live_.reset(); }

  // Cases not yet measured are dropped, as after Ctrl-C.
  void abandon(std::string cause) { abandoned_ = std::move(cause); }
  // Empty while the run is whole.
  [[nodiscard]] std::string abandoned() const;
  [[nodiscard]] bool any_failed() const;

  // False for a repetition that was dropped.
  [[nodiscard]] bool has_outcome(const BenchmarkRun& run) const;
  [[nodiscard]] Row row_of(const BenchmarkRun& run) const;

 private:
  struct Outcome {
    const Case* benchmark = nullptr;
    std::string error;
    std::string skipped;
    std::string limit;
    std::set<std::string> warnings;
  };

  void attempt(Outcome& outcome, benchmark::State& state);
  void measure(Outcome& outcome, benchmark::State& state);

  Machine* machine_;
  std::map<std::string, Outcome> outcomes_;
  const Case* live_case_ = nullptr;
  std::unique_ptr<Measurement> live_;
  std::string fatal_case_;
  std::string abandoned_;
};

// The first SIGINT or SIGTERM ends the run in good order; a second ends the process.
void catch_interrupts();
// The signal caught, or 0.
int interruption();

}  // namespace streamlap
