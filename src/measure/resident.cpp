#include "streamlap/detail/measure/resident.hpp"

#include <utility>

#include "streamlap/detail/execute/placement.hpp"

namespace streamlap {

StepwiseRun::StepwiseRun(const Workload& workload, Plan plan, HostArrays arrays)
    : plan_(std::move(plan)), arrays_(std::move(arrays)), launch_(launch_of(workload)) {
  require_match(plan_.shape, arrays_);
  resources_.fit(plan_, state_maker_of(workload));
  rewind();
}

void StepwiseRun::rewind() { issuer_.bind(plan_, arrays_, locate(plan_.shape, arrays_), launch_); }

void StepwiseRun::issue_all(StepKind kind) {
  for (const Step& step : plan_.steps) {
    if (step.kind == kind) issue(step);
  }
}

Microseconds resident_kernel_time(const Workload& workload, const HostArrays& arrays,
                                  std::size_t device_memory, const StreamTimer& timer) {
  constexpr Microseconds sampling_budget = std::chrono::milliseconds(5);
  StepwiseRun run(workload, make_plan(workload.shape(), {.device_memory = device_memory}), arrays);
  const Plan& plan = run.plan();
  const Stream& stream = run.resources().streams.front();

  Microseconds total{};
  for (const Step& step : plan.steps) {
    if (step.kind != StepKind::upload && step.kind != StepKind::compute) continue;
    // For a kernel this is the warm-up: loading it could deadlock behind a timer's gate.
    run.issue(step);
    stream.synchronize();
    if (step.kind != StepKind::compute) continue;
    total += median(sample_briefly([&] { return timer(stream.get(), [&] { run.issue(step); }); },
                                   sampling_budget / static_cast<double>(plan.chunks.size())));
  }
  return total;
}

}  // namespace streamlap
