#include "streamlap/detail/measure/pipeline_case.hpp"

#include <algorithm>
#include <system_error>
#include <thread>

#include <sys/mman.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/measure/pipeline_run.hpp"

namespace streamlap {
namespace {

constexpr Microseconds delay_a_pass = std::chrono::milliseconds(20);
constexpr Microseconds longest_delay = std::chrono::milliseconds(2);
constexpr Microseconds shortest_delay{50};

void run_and_verify(PlannedRun run) {
  // The first run loads kernels and captures graphs, which serialises it.
  run.time();
  run.poison();
  run.restore();
  run.run();
  run.verify();
}

// Holding back one kind of step lets any step that is not ordered after it overtake. The first
// chunk's is held longest, so that a plan of many steps is tested in bounded time.
auto delay_before(StepKind kind, const Plan& plan) {
  const auto steps = std::ranges::count(plan.steps, kind, &Step::kind);
  const Microseconds usual =
      std::clamp(delay_a_pass / static_cast<double>(steps), shortest_delay, longest_delay);
  return [kind, usual](const Step& step, cudaStream_t stream) {
    if (step.kind != kind) return;
    const Microseconds delay = step.chunk == 0 ? longest_delay : usual;
    if (step.lane.on_host) return std::this_thread::sleep_for(delay);
    spin(delay, stream);
  };
}

std::shared_ptr<std::optional<PlanSpec>> spec_shared_with_children() {
  using Slot = std::optional<PlanSpec>;
  static_assert(std::is_trivially_copyable_v<Slot>);
  auto* memory = static_cast<Slot*>(
      mmap(nullptr, sizeof(Slot), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return {std::construct_at(memory), [](Slot* slot) { munmap(slot, sizeof(Slot)); }};
}

}  // namespace

Plan PipelineCase::plan(Workbench& bench) const {
  if (planner) {
    Plan made = planner(problem->make()->shape());
    require_device_memory(made.arena_bytes);
    return made;
  }
  return TunedRun(bench.problem(problem), memory, options(bench)).plan();
}

PipelineOptions PipelineCase::options(Workbench& bench) const {
  return {.device_memory = bench.options().device_memory,
          .pinned_memory = bench.options().pinned_memory,
          .tolerance = bench.problem(problem).workload().tuning_tolerance(),
          .replayable = replayable,
          .devices = bench.options().devices};
}

void rerun_pipeline(const PipelineCase& pipeline, Workbench& bench, RacePass pass) {
  Plan plan = pipeline.plan(bench);
  Problem& problem = bench.problem(pipeline.problem);
  const std::vector<int>& devices = bench.options().devices;
  if (pass == RacePass::normal) return run_and_verify({problem, pipeline.memory, plan, {devices}});
  if (pass == RacePass::serialised) {
    plan.spec.replay = false;
    // The variable is only documented to block launches, so copies are waited for here.
    const auto wait = [](const Step&, cudaStream_t) { synchronize_device(); };
    return run_and_verify({problem, pipeline.memory, plan, {devices, wait}});
  }
  using enum StepKind;
  for (const StepKind kind : {upload, compute, download, collect}) {
    if (std::ranges::count(plan.steps, kind, &Step::kind) != 0)
      run_and_verify({problem, pipeline.memory, plan, {devices, delay_before(kind, plan)}});
  }
}

std::function<void(RacePass)> race_passes(const PipelineCase& pipeline, Workbench& bench) {
  if (pipeline.planner)
    return [pipeline, &bench](RacePass pass) { rerun_pipeline(pipeline, bench, pass); };
  return [pipeline, &bench, chosen = spec_shared_with_children()](RacePass pass) {
    if (!*chosen) *chosen = pipeline.plan(bench).spec;
    PipelineCase fixed = pipeline;
    fixed.planner = [spec = **chosen](const Shape& shape) { return make_plan(shape, spec); };
    rerun_pipeline(fixed, bench, pass);
  };
}

}  // namespace streamlap
