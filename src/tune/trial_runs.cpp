#include "streamlap/detail/tune/trial_runs.hpp"

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

constexpr Microseconds time_a_trial{1500};
constexpr std::size_t most_runs_a_trial = 31;
constexpr std::size_t frames_a_runner = 3;
// A longer frame overlaps enough within itself.
constexpr std::size_t most_scratch_a_frame = 32 * mebi;

}  // namespace

TrialRuns::TrialRuns(const Workload& workload, const Shape& shape, const HostArrays& arrays,
                     const TuneOptions& options, std::size_t frames_in_flight)
    : arrays_(arrays), check_(shape, arrays, options.tolerance) {
  const bool overlaps_frames = !check_.consumes_inputs() && !has_role(shape, Role::packed) &&
                               bytes_down(shape) <= most_scratch_a_frame;
  runners_.emplace_back(workload, ExecutorOptions{options.devices});
  while (overlaps_frames && runners_.size() < frames_in_flight) {
    scratch_.emplace_back(shape, arrays);
    runners_.emplace_back(workload, ExecutorOptions{options.devices});
  }
}

const HostArrays& TrialRuns::run_poisoned(const SharedPlan& plan) {
  PlanRunner& runner = runners_.front();
  runner.load(plan);
  check_.restore_inputs();
  check_.poison(runner.resources());
  runner.issue(arrays_);
  runner.wait();
  return runner.results();
}

void TrialRuns::run_reference(const SharedPlan& plan) { check_.set_reference(run_poisoned(plan)); }

std::string TrialRuns::difference(const SharedPlan& plan) {
  return check_.difference(run_poisoned(plan));
}

Microseconds TrialRuns::time(const SharedPlan& plan) try {
  for (PlanRunner& runner : runners_) runner.load(plan);
  // The first run also wakes threads and captures, which only a long run can leave in its time.
  const Microseconds first = time_a_frame();
  const double frames =
      runners_.size() == 1 ? 1 : static_cast<double>(frames_a_runner * runners_.size());
  if (first * frames > 3 * time_a_trial && !plan->spec.replay) return first;
  if (first * frames > time_a_trial / 2) return time_a_frame();
  return median(sample_briefly([&] { return time_a_frame(); }, time_a_trial, most_runs_a_trial));
} catch (...) {
  for (const PlanRunner& runner : runners_) runner.drain();
  throw;
}

Microseconds TrialRuns::time_a_frame() {
  check_.restore_inputs();
  const std::size_t lanes = runners_.size();
  const std::size_t rounds = lanes == 1 ? 1 : frames_a_runner;
  const auto issue = [&](std::size_t lane, std::size_t round) {
    if (round > 0) runners_[lane].wait();
    runners_[lane].issue(lane == 0 ? arrays_ : scratch_[lane - 1].arrays());
  };
  // As a pipeline does it: from one thread, unless a plan keeps its thread until it is done.
  const std::size_t threads = occupies_host(*runners_.front().plan()) ? lanes : 1;
  drivers_.resize(threads);
  const Microseconds time = host_time([&] {
    drivers_.run([&](std::size_t thread) {
      for (std::size_t round = 0; round < rounds; ++round) {
        for (std::size_t lane = thread; lane < lanes; lane += threads) issue(lane, round);
      }
      for (std::size_t lane = thread; lane < lanes; lane += threads) runners_[lane].wait();
    });
  });
  return time / static_cast<double>(rounds * lanes);
}

}  // namespace streamlap
