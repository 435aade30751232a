#include "streamlap/detail/measure/pipeline_run.hpp"

#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {

Microseconds time_between_events(const Resources& resources, const Enqueue& enqueue) {
  const TimedEvent start;
  const TimedEvent stop;
  start.record(resources.streams.front().get());
  resources.fork();
  enqueue();
  resources.join();
  stop.record(resources.streams.front().get());
  return elapsed(start, stop);
}

Microseconds PlannedRun::event_time() {
  restore();
  const Microseconds time = time_between_events(resources(), [&] { executor_.issue(arrays()); });
  executor_.wait();
  return time;
}

TunedRun::TunedRun(Problem& problem, Memory memory, const PipelineOptions& options,
                   Microseconds longest_tuning)
    : PipelineRun(problem, memory),
      workload_(&problem.workload()),
      runtime_(options, state_maker_of(*workload_)) {
  const NvtxRange range("tuning");
  Shape shape = problem.shape();
  shape.replayable &= options.replayable;
  runtime_.declare(shape);
  Microseconds spent = time();
  while (!runtime_.is_tuned() && spent < longest_tuning) spent += time();
}

Plan TunedRun::plan() const {
  Plan best = runtime_.best_plan();
  best.shape = workload_->shape();
  return best;
}

void TunedRun::run() {
  const Counts counts = runtime_.run({arrays(), launch_of(*workload_)});
  results_ = runtime_.latest_runner().results();
  // The runner knows only of the last window's packed values.
  auto count = counts.begin();
  auto given = arrays().begin();
  for (auto result = results_.begin(); const Array& array : runtime_.longest().arrays) {
    if (array.role == Role::packed) *result = given->first(*count++ * array.value_bytes);
    if (array.role != Role::partial) ++given;
    ++result;
  }
  workload_->finish(results_);
}

}  // namespace streamlap
