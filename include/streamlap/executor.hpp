#pragma once

#include <atomic>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/detail/cuda/graph.hpp"
#include "streamlap/detail/execute/step_issuer.hpp"
#include "streamlap/detail/support/worker_pool.hpp"

namespace streamlap {

struct ExecutorOptions {
  std::vector<int> devices;  // empty for the current one
  // Called with the step's stream, or with null for a step on the host.
  std::function<void(const Step&, cudaStream_t)> before_step;
};

// Owns a plan's streams, events and device memory, and runs it as often as asked. The workload has
// to outlive it. One thread at a time may use it.
class Executor {
 public:
  Executor(Workload& workload, Plan plan, ExecutorOptions options = {});
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  // Returns when the results are in the caller's memory and `finish` has run. After an exception,
  // too, nothing is left touching the arrays.
  void run(const HostArrays& arrays);

  // The first two parts of `run`, for those who time a plan.
  void issue(const HostArrays& arrays);
  void wait() const;

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Resources& resources() const { return resources_; }
  // The last run's arrays, the partial ones included.
  [[nodiscard]] const HostArrays& results() const;

 private:
  void issue_steps();
  void issue_share(std::size_t worker);
  void capture();
  void drain() const noexcept;

  Workload* workload_;
  Plan plan_;
  ExecutorOptions options_;
  Resources resources_;
  std::vector<std::size_t> tails_;
  std::vector<std::string> step_names_;
  std::vector<std::vector<std::size_t>> steps_of_worker_;
  // A wait issued before its record would not wait, and another thread may issue the record.
  std::vector<std::atomic<std::size_t>> recorded_in_run_;
  std::size_t runs_ = 0;
  HostArrays bound_;
  std::unique_ptr<StepIssuer> issuer_;
  std::optional<Graph> graph_;
  WorkerPool workers_;
};

}  // namespace streamlap
