#include "streamlap/executor.hpp"

#include <stdexcept>
#include <utility>

#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/detail/execute/runner.hpp"

namespace streamlap {

Executor::Executor(Workload& workload, Plan plan, ExecutorOptions options)
    : workload_(&workload),
      launch_(launch_of(workload)),
      plan_(std::make_shared<const Plan>(std::move(plan))) {
  if (workload.shape() != plan_->shape || plan_->covered().count != plan_->shape.items) {
    throw std::invalid_argument("the plan was made for a workload of another shape");
  }
  runner_ = std::make_unique<Runner>(std::move(options));
  runner_->load(plan_, state_maker_of(workload));
}

Executor::~Executor() = default;

void Executor::run(const HostArrays& arrays) {
  issue(arrays);
  wait();
  workload_->finish(results());
}

void Executor::issue(const HostArrays& arrays) {
  wait();
  require_match(plan().shape, arrays);
  const CallersOrder order(resources().contexts.front(), cudaStreamLegacy);
  Places found = locate(plan().shape, arrays);
  if (found != served_) {
    if (const auto places = with_needed_copies(plan(), found))
      plan_ = std::make_shared<const Plan>(make_plan(plan().shape, plan().spec, *places));
    served_.clear();
    runner_->load(plan_, state_maker_of(*workload_));
    require_servable(plan(), found);
  }
  served_ = std::move(found);
  runner_->follow(order.stream());
  runner_->issue(arrays, served_, launch_);
}

void Executor::wait() const { runner_->wait(); }
const Plan& Executor::plan() const { return *plan_; }
const Resources& Executor::resources() const { return runner_->resources(); }

const HostArrays& Executor::results() const {
  if (served_.empty()) throw std::logic_error("there are no results before a run");
  return runner_->results();
}

}  // namespace streamlap
