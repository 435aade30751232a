#include "streamlap/detail/runner/session.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

volatile std::sig_atomic_t caught_signal = 0;

void on_signal(int number) {
  caught_signal = number;
  static_cast<void>(std::signal(number, SIG_DFL));
}

}  // namespace

void catch_interrupts() {
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, on_signal));
  // Past a file size limit, a write should fail and not kill.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

int interruption() { return caught_signal; }

Session::Session(const std::vector<Case>& cases, Machine& machine) : machine_(&machine) {
  for (const Case& benchmark : cases) outcomes_[benchmark.id.name()].benchmark = &benchmark;
}

std::string Session::abandoned() const { return interruption() != 0 ? "interrupted" : abandoned_; }

bool Session::any_failed() const {
  return std::ranges::any_of(outcomes_,
                             [](const auto& entry) { return !entry.second.error.empty(); });
}

void Session::run(const Case& benchmark, benchmark::State& state) {
  Outcome& outcome = outcomes_.at(benchmark.id.name());
  // Once a case has failed its later repetitions do too: a mixture crashes Google Benchmark.
  if (outcome.error.empty() && outcome.skipped.empty() && abandoned().empty())
    attempt(outcome, state);

  if (!outcome.error.empty()) {
    state.SkipWithError(outcome.error.c_str());
  } else if (!outcome.skipped.empty() || !abandoned().empty()) {
    skip(state, outcome.skipped.empty() ? abandoned() : outcome.skipped);
  } else {
    return;
  }
  // It also requires every repetition to have entered the loop.
  while (state.KeepRunning()) {
  }
}

void Session::attempt(Outcome& outcome, benchmark::State& state) {
  if (!fatal_case_.empty()) {
    outcome.error = "not run: the CUDA context was lost in " + fatal_case_;
    return;
  }
  try {
    return measure(outcome, state);
  } catch (const Unsupported& reason) {
    outcome.skipped = reason.what();
  } catch (const std::exception& error) {
    outcome.error = *error.what() != '\0' ? error.what() : "an exception without a message";
  } catch (...) {
    outcome.error = "an exception of unknown type";
  }
  release();
  if (!machine_->usable()) fatal_case_ = outcome.benchmark->id.name();
}

void Session::measure(Outcome& outcome, benchmark::State& state) {
  if (!live_ || live_case_ != outcome.benchmark) {
    release();
    live_ = outcome.benchmark->set_up();
    live_case_ = outcome.benchmark;
  }
  RunningMean time;
  while (state.KeepRunning()) {
    if (interruption() != 0) return;
    state.PauseTiming();
    live_->prepare(state.iterations() == state.max_iterations);
    state.ResumeTiming();
    const Microseconds sample = live_->iterate();
    state.SetIterationTime(std::chrono::duration<double>(sample).count());
    time.add(sample);
  }
  const std::vector<std::string> distortions = machine_->distortions();
  const Figures figures = live_->conclude(time.take());

  for (const auto& [name, member] : counters) {
    if (const auto value = figures.*member; value && std::isfinite(*value))
      state.counters[name] = *value;
  }
  state.SetLabel(figures.label);
  outcome.limit = figures.limit;
  outcome.warnings.insert(distortions.begin(), distortions.end());
  outcome.warnings.insert(figures.warnings.begin(), figures.warnings.end());
  std::ranges::for_each(outcome.warnings, warn);
}

bool Session::has_outcome(const BenchmarkRun& run) const {
  const Outcome& outcome = outcomes_.at(run.run_name.function_name);
  return was_measured(run) || !outcome.error.empty() || !outcome.skipped.empty();
}

Row Session::row_of(const BenchmarkRun& run) const {
  const Outcome& outcome = outcomes_.at(run.run_name.function_name);
  Row row{.id = outcome.benchmark->id, .aggregate = run.aggregate_name};
  if (row.aggregate.empty()) row.repetition = run.repetition_index;
  if (!was_measured(run)) {
    row.error = outcome.error;
    row.skipped = outcome.skipped;
    return row;
  }
  const double to_us = 1e6 / benchmark::GetTimeUnitMultiplier(run.time_unit);
  row.iterations = run.iterations;
  row.real_us = run.GetAdjustedRealTime() * to_us;
  row.cpu_us = run.GetAdjustedCPUTime() * to_us;
  for (const auto& [name, member] : counters) {
    if (run.counters.contains(name)) row.figures.*member = run.counters.at(name).value;
  }
  row.figures.label = run.report_label;
  row.figures.limit = outcome.limit;
  row.figures.warnings.assign(outcome.warnings.begin(), outcome.warnings.end());
  return row;
}

}  // namespace streamlap
