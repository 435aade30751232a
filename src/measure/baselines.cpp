#include "streamlap/detail/measure/baselines.hpp"

#include <algorithm>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/pipeline_run.hpp"
#include "streamlap/detail/timing/gate.hpp"

namespace streamlap {
namespace {

constexpr Microseconds sampling_budget = std::chrono::milliseconds(30);
constexpr std::size_t concurrent_streams = 8;

// The first run also loads and touches, which hardly shows in a long one.
Microseconds after_warm_up(auto&& run) {
  const Microseconds first = run();
  if (first > sampling_budget / 3) return std::min(first, run());
  return median(sample_briefly(run, sampling_budget / 3));
}

}  // namespace

Microseconds Baselines::kernel_alone(Problem& problem, std::size_t device_memory) {
  if (kernel_alone_) return *kernel_alone_;
  const NvtxRange range("kernel alone");
  Gate gate;
  if (problem.shape().waits_on_host) gate.leave_open();
  problem.restore(Memory::pinned);
  return kernel_alone_.emplace(resident_kernel_time(
      problem.workload(), problem.arrays(Memory::pinned), device_memory,
      [&](cudaStream_t stream, const Enqueue& enqueue) { return gate.time(stream, enqueue); }));
}

std::optional<Microseconds> Baselines::concurrent_kernels(Problem& problem,
                                                          std::size_t device_memory) {
  if (concurrent_kernels_) return concurrent_kernels_;
  const NvtxRange range("kernel alone");
  const Plan plan = make_plan(
      problem.shape(),
      {.schedule = Schedule::breadth, .streams = concurrent_streams, .chunks = concurrent_streams});
  if (plan.arena_bytes > std::min(device_memory, device_memory_or_most(0))) return std::nullopt;
  problem.restore(Memory::pinned);
  StepwiseRun run(problem.workload(), plan, problem.arrays(Memory::pinned));
  const auto issue_all_but_copies = [&] {
    for (const Step& step : plan.steps) {
      const bool copies = step.kind == StepKind::upload || step.kind == StepKind::download;
      if (!copies && !step.lane.on_host) run.issue(step);
    }
  };
  run.issue_all(StepKind::upload);
  synchronize_device();
  return concurrent_kernels_.emplace(
      after_warm_up([&] { return time_between_events(run.resources(), issue_all_but_copies); }));
}

Microseconds Baselines::serial(Problem& problem, Memory memory, std::size_t device_memory,
                               std::size_t pinned_memory) {
  if (starts_pinned(memory)) memory = Memory::pinned;
  if (serial_.contains(memory)) return serial_.at(memory);
  const NvtxRange range("serial baseline");
  PlannedRun run(problem, memory,
                 make_plan(problem.shape(), {.memory = memory,
                                             .device_memory = device_memory,
                                             .pinned_memory = pinned_memory}));
  return serial_[memory] = after_warm_up([&] { return run.time(); });
}

}  // namespace streamlap
