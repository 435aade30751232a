#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/distortions.hpp"
#include "streamlap/detail/measure/link_floor.hpp"
#include "streamlap/detail/measure/pipeline_case.hpp"
#include "streamlap/detail/measure/timeline.hpp"
#include "streamlap/detail/model/model.hpp"
#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

constexpr Microseconds sampling_budget = std::chrono::milliseconds(30);
constexpr Microseconds duel_budget = std::chrono::milliseconds(300);
constexpr std::size_t most_duel_rounds = 301;

Plan proved(Plan plan) {
  check_plan(plan);
  return plan;
}

class PipelineMeasurement : public Measurement {
 public:
  PipelineMeasurement(const PipelineCase& pipeline, Workbench& bench)
      : case_(&pipeline),
        bench_(&bench),
        plan_(proved(pipeline.plan(bench))),
        problem_(&bench.problem(pipeline.problem)),
        arrays_(problem_->arrays(pipeline.memory)),
        kernel_alone_(kernel_alone()),
        serial_(serial_time()),
        fixed_(predictions()),
        executor_(problem_->workload(), plan_, {bench.options().devices}),
        floor_(problem_->uploads(), problem_->downloads(), bench.device_memory_limit()) {
    const NvtxRange range("warm-up");
    static_cast<void>(floor_.sample());
    // Each of the passes below takes the median of three runs, or makes one if a run is long.
    passes_ = 3 * run_once(executor_) < 2 * sampling_budget ? 3 : 1;
    fixed_.event_us = median(repeated([&] { return between_events(); })).count();
    trace();
    duel();
    static_cast<void>(floor_.sample());
    if (passes_ > 1) run_once(executor_);
  }

  void prepare(bool last) override {
    if (last) problem_->poison(case_->memory, executor_.resources());
    {
      const NvtxRange range("floor");
      link_floor_.add(floor_.sample());
    }
    problem_->restore(case_->memory);
  }

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    return host_time([&] { executor_.run(arrays_); });
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    problem_->verify(executor_.results());

    Figures figures = fixed_;
    const Microseconds link_floor = link_floor_.take();
    figures.verified = 1;
    figures.link_floor_us = link_floor.count();
    figures.set_floor(std::max(link_floor, kernel_alone_), mean);
    figures.set_serial(plan_.spec.schedule == Schedule::serial ? mean : serial_, mean);
    figures.bytes_per_second = per_second(bytes_up(plan_.shape) + bytes_down(plan_.shape), mean);
    figures.items_per_second = per_second(case_->problem->size, mean);
    const bool host_dominates = !starts_pinned(plan_.spec.memory) || plan_.shape.waits_on_host;
    if (busy_) figures.limit = limit_of(*busy_, mean, host_dominates);
    remember_if_best(figures.efficiency.value_or(0));
    return figures;
  }

 private:
  template <class Sample>
  std::vector<std::invoke_result_t<Sample>> repeated(Sample sample) const {
    std::vector<std::invoke_result_t<Sample>> samples(passes_);
    std::ranges::generate(samples, sample);
    return samples;
  }

  Microseconds run_once(Executor& executor) {
    problem_->restore(case_->memory);
    return host_time([&] { executor.run(arrays_); });
  }

  Microseconds kernel_alone() {
    std::optional<Microseconds>& known = problem_->shared().kernel_alone;
    if (known) return *known;
    const NvtxRange range("kernel alone");
    Gate gate;
    if (plan_.shape.waits_on_host) gate.leave_open();
    problem_->restore(Memory::pinned);
    return known.emplace(resident_kernel_time(
        problem_->workload(), problem_->arrays(Memory::pinned), bench_->device_memory_limit(),
        [&](cudaStream_t stream, const Enqueue& enqueue) { return gate.time(stream, enqueue); }));
  }

  // Mapped memory is pinned memory, and its serial case copies it.
  Microseconds serial_time() {
    const Memory memory = starts_pinned(case_->memory) ? Memory::pinned : case_->memory;
    std::map<Memory, Microseconds>& known = problem_->shared().serial;
    if (plan_.spec.schedule == Schedule::serial) return {};
    if (known.contains(memory)) return known.at(memory);
    const NvtxRange range("serial baseline");
    Executor serial(
        problem_->workload(),
        make_plan(plan_.shape, {.memory = memory, .device_memory = bench_->device_memory_limit()}));
    return known[memory] =
               median(sample_briefly([&] { return run_once(serial); }, sampling_budget));
  }

  // All that is known before the plan runs.
  Figures predictions() {
    const auto number = [](std::size_t value) { return static_cast<double>(value); };
    Figures figures{.streams = number(plan_.spec.streams),
                    .chunks = number(plan_.spec.chunks),
                    .bytes_h2d = number(bytes_up(plan_.shape)),
                    .bytes_d2h = number(bytes_down(plan_.shape)),
                    .kernel_alone_us = kernel_alone_.count()};
    if (const auto predicted = predict(plan_, bench_->profile(), kernel_alone_)) {
      figures.predicted_us = predicted->count();
      figures.closed_form_us = closed_form(plan_, bench_->profile(), kernel_alone_).count();
    }
    if (!case_->planner) figures.label = describe(plan_.spec);
    if (plan_.shape.waits_on_host)
      figures.label += figures.label.empty() ? "host waits" : "; host waits";
    if (const std::size_t limit = connection_limit(std::getenv); plan_.spec.streams > limit) {
      figures.warnings.push_back(
          fmt::format("some cases have more streams than the {} connections to the GPU", limit));
    }
    return figures;
  }

  Microseconds between_events() {
    const Resources& resources = executor_.resources();
    const TimedEvent start;
    const TimedEvent stop;
    problem_->restore(case_->memory);
    start.record(resources.streams.front().get());
    resources.fork(start.get());
    executor_.issue(arrays_);
    resources.join();
    stop.record(resources.streams.front().get());
    return elapsed(start, stop);
  }

  void trace() {
    const std::vector<Trace> traces = bench_->trace(passes_, [&] { run_once(executor_); });
    if (traces.empty()) return;
    const Trace middle =
        median(traces, [](const Trace& trace) { return overlap_of(trace).busy_union; });
    const Overlap overlap = overlap_of(middle);
    busy_ = overlap.busy;
    fixed_.h2d_busy_us = overlap.busy.h2d.count();
    fixed_.kernel_busy_us = overlap.busy.kernel.count();
    fixed_.d2h_busy_us = overlap.busy.d2h.count();
    fixed_.copy_compute_us = overlap.copy_compute.count();
    fixed_.compute_overlap = overlap.compute_overlap;
    fixed_.overlap = overlap.overlap;
    if (const std::filesystem::path& folder = bench_->options().timeline_folder; !folder.empty()) {
      write_whole_file(folder / timeline_file_name(case_->id.name()),
                       chrome_trace(middle, case_->id.name()));
    }
  }

  void remember_if_best(double efficiency) {
    Problem::Shared& shared = problem_->shared();
    if (!case_->planner || !starts_pinned(case_->memory) || efficiency <= shared.best_efficiency)
      return;
    shared.best_efficiency = efficiency;
    shared.best_plan = plan_;
  }

  // Rows measured at different moments saw different links, so `auto` meets the best one directly.
  void duel() {
    const std::optional<Plan>& best = problem_->shared().best_plan;
    if (case_->planner || !starts_pinned(case_->memory) || !best ||
        best->arena_bytes > free_device_bytes() / 2)
      return;
    Executor rival(problem_->workload(), *best, {bench_->options().devices});
    const auto ratio = [&] {
      const Microseconds theirs = run_once(rival);
      return run_once(executor_) / theirs;
    };
    const Microseconds budget = bench_->options().full_sweep ? duel_budget : sampling_budget;
    fixed_.against_best = median(sample_briefly(ratio, budget, most_duel_rounds));
  }

  const PipelineCase* case_;
  Workbench* bench_;
  Plan plan_;
  Problem* problem_;
  HostArrays arrays_;
  Microseconds kernel_alone_;
  Microseconds serial_;
  Figures fixed_;
  Executor executor_;
  LinkFloor floor_;
  std::size_t passes_ = 1;
  std::optional<BusyTimes> busy_;
  RunningMean link_floor_;
};

}  // namespace

std::unique_ptr<Measurement> measure_pipeline(const PipelineCase& pipeline, Workbench& bench) {
  return std::make_unique<PipelineMeasurement>(pipeline, bench);
}

}  // namespace streamlap
