#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

class Runner;
struct Resources;

struct ExecutorOptions {
  std::vector<int> devices;  // empty for the current one
  // Called with the step's stream, or with null for a step on the host.
  std::function<void(const Step&, cudaStream_t)> before_step;
};

// Owns a plan's streams, events and memory, and runs it as often as asked. The workload
// has to outlive it, and one thread at a time may use it. A run follows the work on the default
// stream. If a launch could tell an array from a copy of it, the plan is made again with that
// copy. It throws `std::invalid_argument` for arrays that the plan cannot serve, `Unsupported` if
// device memory is short, `CudaError`, and whatever the launch throws.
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

  [[nodiscard]] const Plan& plan() const;
  [[nodiscard]] const Resources& resources() const;
  // The last run's arrays, the partial ones included. A packed one is as long as what was produced.
  [[nodiscard]] const HostArrays& results() const;

 private:
  Workload* workload_;
  ChunkLaunch launch_;
  std::shared_ptr<const Plan> plan_;
  std::unique_ptr<Runner> runner_;
  Places served_;  // where the last run's arrays were
};

}  // namespace streamlap
