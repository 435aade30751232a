#include "streamlap/detail/runner/session.hpp"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <numeric>

#include "streamlap/detail/results/columns.hpp"
#include "streamlap/detail/runner/failure.hpp"

namespace streamlap {
namespace {

// The CPU time of all the process's threads over the wall time, summed across calls.
class CoreMeter {
 public:
  Microseconds iterate(Measurement& measurement) {
    const auto start = std::chrono::steady_clock::now();
    const std::clock_t cpu_start = std::clock();
    const Microseconds reading = measurement.iterate();
    cpu_ticks_ += std::clock() - cpu_start;
    wall_ += std::chrono::steady_clock::now() - start;
    return reading;
  }
  [[nodiscard]] double cores() const {
    return static_cast<double>(cpu_ticks_) / CLOCKS_PER_SEC / wall_.count();
  }

 private:
  std::clock_t cpu_ticks_ = 0;
  std::chrono::duration<double> wall_{};
};

// Google Benchmark's own warm-up adds up the readings, which for a timer's error are near zero.
void warm_up(Measurement& measurement, Microseconds length) {
  const auto end = std::chrono::steady_clock::now() + length;
  RunningMean time;
  for (bool last = false; !last;) {
    last = std::chrono::steady_clock::now() >= end || interruption() != 0;
    measurement.prepare(last);
    time.add(measurement.iterate());
  }
  measurement.conclude(time.take());
}

// With margins, since a round that counts must never go unverified: Google Benchmark rounds its sum
// differently, and also stops at its own limit of iterations.
bool is_trial(Microseconds mean, benchmark::IterationCount iterations, Microseconds min_time) {
  constexpr benchmark::IterationCount far_from_the_limit = 1'000'000;
  return min_time > Microseconds::zero() && iterations < far_from_the_limit &&
         mean * iterations < 0.99 * min_time;
}

// As Google Benchmark defines them. The values must not be empty.
double statistic(const std::string& name, std::vector<double> values) {
  std::ranges::sort(values);
  const std::size_t count = values.size();
  if (name == "median") return std::midpoint(values[(count - 1) / 2], values[count / 2]);
  const double mean = std::reduce(values.begin(), values.end()) / static_cast<double>(count);
  if (name == "mean") return mean;
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  const double deviation = count > 1 ? std::sqrt(squares / static_cast<double>(count - 1)) : 0;
  return name == "stddev" ? deviation : deviation / mean;
}

// The texts are those of the last repetition that was measured.
Figures aggregate(const std::string& name, std::span<const std::optional<Figures>> repetitions) {
  std::vector<Figures> measured;
  for (const std::optional<Figures>& repetition : repetitions) {
    if (repetition) measured.push_back(*repetition);
  }
  Figures figures = measured.back();
  for (const Counter& counter : counters) {
    std::vector<double> values;
    for (const Figures& repetition : measured) {
      if (const auto value = repetition.*counter.member; value && std::isfinite(*value))
        values.push_back(*value);
    }
    if (!values.empty()) figures.*counter.member = statistic(name, values);
  }
  return figures;
}

}  // namespace

Session::Session(const std::vector<Case>& cases, Machine& machine, Microseconds warm_up)
    : machine_(&machine), warm_up_(warm_up) {
  for (const Case& benchmark : cases) outcomes_[benchmark.id.name()].benchmark = &benchmark;
}

std::string Session::abandoned() const { return interruption() != 0 ? "interrupted" : abandoned_; }

bool Session::any_failed() const {
  return std::ranges::any_of(outcomes_,
                             [](const auto& entry) { return !entry.second.error.empty(); });
}

void Session::run(const Case& benchmark, benchmark::State& state, Microseconds min_time) {
  Outcome& outcome = outcomes_.at(benchmark.id.name());
  if (outcome.calls.empty()) outcome.min_time = min_time;
  outcome.calls.emplace_back();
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
  } catch (...) {
    const Failure failure = current_failure();
    (failure.is_skip ? outcome.skipped : outcome.error) = failure.reason;
  }
  release();
  if (!machine_->usable()) fatal_case_ = outcome.benchmark->id.name();
}

void Session::measure(Outcome& outcome, benchmark::State& state) {
  const auto start = std::chrono::steady_clock::now();
  if (!live_ || live_case_ != outcome.benchmark) {
    release();
    live_ = outcome.benchmark->set_up();
    live_case_ = outcome.benchmark;
  }
  if (outcome.calls.size() == 1 && warm_up_ > Microseconds::zero()) warm_up(*live_, warm_up_);
  RunningMean time;
  CoreMeter meter;
  while (state.KeepRunning()) {
    if (interruption() != 0) return;
    state.PauseTiming();
    gauge_.sample();
    live_->prepare(state.iterations() == state.max_iterations);
    state.ResumeTiming();
    const Microseconds sample = meter.iterate(*live_);
    state.SetIterationTime(std::chrono::duration<double>(sample).count());
    time.add(sample);
  }
  const Microseconds mean = time.take();
  const double core_slowdown = gauge_.take_slowdown();
  if (is_trial(mean, state.max_iterations, outcome.min_time)) {
    outcome.wall += std::chrono::steady_clock::now() - start;
    return;
  }
  outcome.min_time = {};
  const std::vector<std::string> distortions = machine_->distortions();
  Figures& figures = outcome.calls.back().emplace(live_->conclude(mean));
  figures.cpu_cores = meter.cores();
  figures.core_slowdown = core_slowdown;
  outcome.wall += std::chrono::steady_clock::now() - start;
  figures.wall_us = outcome.wall.count();

  for (const auto& [name, member] : counters) {
    if (const auto value = figures.*member; value && std::isfinite(*value))
      state.counters[name] = *value;
  }
  state.SetLabel(figures.label);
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
  row.figures = row.aggregate.empty()
                    ? outcome.repetitions(run)[run.repetition_index].value_or(Figures{})
                    : aggregate(row.aggregate, outcome.repetitions(run));
  row.figures.warnings.assign(outcome.warnings.begin(), outcome.warnings.end());
  return row;
}

std::vector<BenchmarkRun> Session::left_out_of(const BenchmarkRun& aggregate) const {
  const Outcome& outcome = outcomes_.at(aggregate.run_name.function_name);
  std::vector<BenchmarkRun> runs;
  for (std::int64_t index = 0; index < aggregate.repetitions; ++index) {
    if (outcome.repetitions(aggregate)[index]) continue;
    BenchmarkRun& run = runs.emplace_back();
    run.run_name = aggregate.run_name;
    run.family_index = aggregate.family_index;
    run.time_unit = aggregate.time_unit;
    run.repetitions = aggregate.repetitions;
    run.repetition_index = index;
    mark_unmeasured(run, outcome.error, outcome.skipped);
  }
  return runs;
}

}  // namespace streamlap
