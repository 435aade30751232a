#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "streamlap/detail/measure/resident.hpp"
#include "streamlap/detail/pipeline/runtime.hpp"
#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/executor.hpp"

namespace streamlap {

// One pair of events round what `enqueue` issues, forked to every stream and joined from it.
Microseconds time_between_events(const Resources& resources, const Enqueue& enqueue);

// A way to run a problem on its own arrays.
class PipelineRun {
 public:
  PipelineRun(Problem& problem, Memory memory)
      : problem_(&problem), memory_(memory), arrays_(problem.arrays(memory)) {}
  virtual ~PipelineRun() = default;

  [[nodiscard]] virtual Plan plan() const = 0;

  // A verified run is these four, in this order.
  void poison() { problem_->poison(memory_, resources()); }
  void restore() { problem_->restore(memory_); }
  virtual void run() = 0;
  void verify() const { problem_->verify(results()); }

  // It restores the inputs first, outside the time.
  Microseconds time() {
    restore();
    return host_time([&] { run(); });
  }

 protected:
  [[nodiscard]] const HostArrays& arrays() const { return arrays_; }

 private:
  [[nodiscard]] virtual const Resources& resources() const = 0;
  [[nodiscard]] virtual const HostArrays& results() const = 0;

  Problem* problem_;
  Memory memory_;
  HostArrays arrays_;
};

// By an `Executor`.
class PlannedRun final : public PipelineRun {
 public:
  PlannedRun(Problem& problem, Memory memory, Plan plan, ExecutorOptions options = {})
      : PipelineRun(problem, memory),
        executor_(problem.workload(), std::move(plan), std::move(options)) {}

  [[nodiscard]] Plan plan() const override { return executor_.plan(); }
  void run() override { executor_.run(arrays()); }
  Microseconds event_time();

 private:
  [[nodiscard]] const Resources& resources() const override { return executor_.resources(); }
  [[nodiscard]] const HostArrays& results() const override { return executor_.results(); }

  Executor executor_;
};

// As `Pipeline::run` makes it, with the output check and whatever tuning is left. Of the options,
// the workload's shape gives the scratch and `mappable`.
class TunedRun final : public PipelineRun {
 public:
  static constexpr Microseconds usual_tuning = std::chrono::seconds(1);

  // Runs until tuning has ended, or has taken `longest_tuning`.
  TunedRun(Problem& problem, Memory memory, const PipelineOptions& options,
           Microseconds longest_tuning = usual_tuning);

  [[nodiscard]] Plan plan() const override;
  void run() override;
  [[nodiscard]] const TuneReport& report() { return runtime_.report(); }

 private:
  [[nodiscard]] const Resources& resources() const override {
    return runtime_.latest_runner().resources();
  }
  [[nodiscard]] const HostArrays& results() const override { return results_; }

  Workload* workload_;
  Runtime runtime_;
  HostArrays results_;
};

}  // namespace streamlap
