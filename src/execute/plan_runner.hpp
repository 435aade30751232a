#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "streamlap/detail/cuda/graph.hpp"
#include "streamlap/detail/execute/progress.hpp"
#include "streamlap/detail/execute/step_issuer.hpp"
#include "streamlap/detail/execute/task_queue.hpp"
#include "streamlap/executor.hpp"

namespace streamlap {

// Runs one plan after another on the same streams, threads and memory. `Executor` is one of these
// with one plan, and has the rules.
class PlanRunner {
 public:
  PlanRunner(const Workload& workload, ExecutorOptions options);
  ~PlanRunner();
  PlanRunner(const PlanRunner&) = delete;
  PlanRunner& operator=(const PlanRunner&) = delete;

  // No run may be pending. Stream states are told of a chunk of at least `least_items`.
  void load(std::shared_ptr<const Plan> plan, std::size_t least_items = 0);
  // The plans from now on work in the caller's device memory.
  void borrow_arena(std::byte* arena);

  // Holds the next run's streams back. Its host steps do not wait.
  void start_after(const Event& event) const;
  void issue(const HostArrays& arrays);
  void record_end(const Event& event) const;
  void wait();
  // Waits for all streams, whatever has failed.
  void drain() const noexcept;

  [[nodiscard]] const std::shared_ptr<const Plan>& plan() const { return plan_; }
  [[nodiscard]] const Resources& resources() const { return resources_.value(); }
  [[nodiscard]] const HostArrays& results() const;

 private:
  void bind(const HostArrays& arrays);
  void capture();
  void issue_steps();
  void issue_share(std::size_t worker);
  void take(const Step& step);
  [[nodiscard]] cudaStream_t stream(std::size_t index) const;

  const Workload* workload_;
  ExecutorOptions options_;
  std::byte* borrowed_arena_ = nullptr;
  std::shared_ptr<const Plan> plan_;
  std::optional<Resources> resources_;
  StreamStates states_;
  Progress progress_;
  std::vector<std::size_t> tails_;
  std::vector<std::vector<const Step*>> steps_of_worker_;
  std::optional<TaskQueue> tasks_;
  std::unique_ptr<StepIssuer> issuer_;
  std::optional<Graph> graph_;
  bool pending_ = false;
  std::mutex launching_;
  std::unique_ptr<WorkerPool> workers_;
};

}  // namespace streamlap
