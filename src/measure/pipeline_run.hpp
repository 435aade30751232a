#pragma once

#include <utility>

#include "streamlap/detail/execute/resident.hpp"
#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/executor.hpp"

namespace streamlap {

// One pair of events round what `enqueue` issues, forked to every stream and joined from it.
inline Microseconds time_between_events(const Resources& resources, const Enqueue& enqueue) {
  const TimedEvent start;
  const TimedEvent stop;
  start.record(resources.streams.front().get());
  resources.fork(start.get());
  enqueue();
  resources.join();
  stop.record(resources.streams.front().get());
  return elapsed(start, stop);
}

// A plan on a problem's arrays.
class PipelineRun {
 public:
  PipelineRun(Problem& problem, Memory memory, Plan plan, ExecutorOptions options = {})
      : PipelineRun(problem, problem.workload(), memory, std::move(plan), std::move(options)) {}
  // With a stand-in for the problem's workload.
  PipelineRun(Problem& problem, Workload& workload, Memory memory, Plan plan,
              ExecutorOptions options)
      : problem_(&problem),
        memory_(memory),
        arrays_(problem.arrays(memory)),
        executor_(workload, std::move(plan), std::move(options)) {}

  [[nodiscard]] const Plan& plan() const { return executor_.plan(); }

  // A verified run is these four, in this order.
  void poison() { problem_->poison(memory_, executor_.resources()); }
  void restore() { problem_->restore(memory_); }
  void run() { executor_.run(arrays_); }
  void verify() const { problem_->verify(executor_.results()); }

  // These restore the inputs first, outside the time.
  Microseconds time() {
    restore();
    return host_time([&] { run(); });
  }
  Microseconds event_time() {
    restore();
    const Microseconds time =
        time_between_events(executor_.resources(), [&] { executor_.issue(arrays_); });
    executor_.wait();
    return time;
  }

 private:
  Problem* problem_;
  Memory memory_;
  HostArrays arrays_;
  Executor executor_;
};

}  // namespace streamlap
