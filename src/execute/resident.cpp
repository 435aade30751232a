#include "streamlap/detail/execute/resident.hpp"

#include "streamlap/detail/execute/step_issuer.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {

Microseconds resident_kernel_time(const Workload& workload, const HostArrays& arrays,
                                  std::size_t device_memory, const StreamTimer& timer) {
  constexpr Microseconds sampling_budget = std::chrono::milliseconds(5);
  const Shape shape = workload.shape();
  const Plan plan =
      make_plan(shape, {.device_memory = device_memory}, places_on_device(shape, arrays));
  const Resources resources(plan, {});
  const Stream& stream = resources.streams.front();
  StepIssuer issuer(workload, plan, resources, arrays);

  Microseconds total{};
  for (const Step& step : plan.steps) {
    if (step.kind != StepKind::upload && step.kind != StepKind::compute) continue;
    // For a kernel this is the warm-up: loading it could deadlock behind a timer's gate.
    issuer.issue(step);
    stream.synchronize();
    if (step.kind != StepKind::compute) continue;
    total += median(sample_briefly([&] { return timer(stream.get(), [&] { issuer.issue(step); }); },
                                   sampling_budget / static_cast<double>(plan.chunks.size())));
  }
  return total;
}

}  // namespace streamlap
