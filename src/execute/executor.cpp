#include "streamlap/executor.hpp"

#include <stdexcept>
#include <utility>

#include "streamlap/detail/execute/plan_runner.hpp"

namespace streamlap {

Executor::Executor(Workload& workload, Plan plan, ExecutorOptions options)
    : workload_(&workload), runner_(std::make_unique<PlanRunner>(workload, std::move(options))) {
  if (workload.shape() != plan.shape) {
    throw std::invalid_argument("the plan was made for a workload of another shape");
  }
  runner_->load(std::make_shared<const Plan>(std::move(plan)));
}

Executor::~Executor() = default;

void Executor::run(const HostArrays& arrays) {
  issue(arrays);
  wait();
  workload_->finish(results());
}

void Executor::issue(const HostArrays& arrays) { runner_->issue(arrays); }
void Executor::wait() const { runner_->wait(); }
const Plan& Executor::plan() const { return *runner_->plan(); }
const Resources& Executor::resources() const { return runner_->resources(); }
const HostArrays& Executor::results() const { return runner_->results(); }

}  // namespace streamlap
