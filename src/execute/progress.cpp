#include "streamlap/detail/execute/progress.hpp"

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {

void Progress::load(const Plan& plan) {
  recorders_.assign(plan.events, nullptr);
  issued_in_run_ = std::vector<std::atomic<std::uint64_t>>(plan.events);
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::record) {
      recorders_.at(step.event) = &step.lane;
    } else if (step.kind == StepKind::wait && recorders_.at(step.event) == nullptr) {
      throw PlanError("the plan waits for an event before its record");
    }
  }
}

void Progress::await(const Step& wait, const WorkerPool& workers) const {
  poll_until([&] { return issued_in_run_[wait.event] == run_ || workers.failed(); });
}

}  // namespace streamlap
