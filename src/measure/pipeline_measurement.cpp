#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "streamlap/detail/bounds/bound.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/machine/distortions.hpp"
#include "streamlap/detail/measure/against_best.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/pipeline_case.hpp"
#include "streamlap/detail/measure/pipeline_run.hpp"
#include "streamlap/detail/model/model.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/tune/candidates.hpp"

namespace streamlap {
namespace {

// A run longer than this is measured once in each pass, and a shorter one three times.
constexpr Microseconds long_run = std::chrono::milliseconds(10);
// In a longer run, what the set-up has left cold does not show.
constexpr Microseconds warm_below = std::chrono::milliseconds(10);
constexpr Microseconds rivals_budget = std::chrono::milliseconds(300);
constexpr double more_in_full_sweep = 4;
// By then the plans that are still on trial are within a few percent of each other.
constexpr Microseconds tuning_for_turns = std::chrono::milliseconds(400);

// What is measured once for a case, and stands in each repetition's row.
struct Survey {
  Figures figures;
  Microseconds kernel_alone{};
  Microseconds least_kernel_time{};
  std::optional<Microseconds> serial;
  std::optional<Overlap> overlap;
};

// The timed iterations, with the floor and the bound sampled between them.
class PipelineMeasurement : public Measurement {
 public:
  PipelineMeasurement(const PipelineCase& pipeline, Problem& problem,
                      std::unique_ptr<PipelineRun> run, std::unique_ptr<LinkFloor> floor,
                      std::unique_ptr<Bound> bound, Survey survey)
      : size_(pipeline.problem->size),
        problem_(&problem),
        run_(std::move(run)),
        floor_(std::move(floor)),
        bound_(std::move(bound)),
        survey_(std::move(survey)) {}

  void prepare(bool last) override {
    if (last) run_->poison();
    if (bound_) bound_->sample();
    if (floor_) {
      const NvtxRange range("floor");
      link_floor_.add(floor_->sample());
    }
    run_->restore();
  }

  void prepare_for_time_only() override { run_->restore(); }

  Microseconds iterate() override {
    const NvtxRange range("timed iteration");
    return host_time([&] { run_->run(); });
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    run_->verify();

    Figures figures = survey_.figures;
    figures.verified = 1;
    add_to_label(figures, problem_->workload().row_label());
    if (!floor_) return figures;

    const Plan plan = run_->plan();
    const Microseconds link_floor = link_floor_.take();
    figures.link_floor_us = link_floor.count();
    figures.set_floor(std::max(link_floor, survey_.kernel_alone), mean);
    // Where the engines' duplex is weak, the floor says too little of what the link can carry.
    Microseconds least_link_time = link_floor;
    if (bound_) {
      const Microseconds bound = bound_->take();
      figures.set_bound(bound, mean);
      least_link_time = std::min(link_floor, bound);
    }
    figures.set_serial(survey_.serial.value_or(mean), mean);
    figures.bytes_per_second = per_second(traffic_of(plan.shape), mean);
    figures.items_per_second = per_second(size_, mean);
    if (const std::optional<Overlap>& traced = survey_.overlap) {
      figures.limit = limit_of(plan, *traced, {least_link_time, survey_.kernel_alone}, mean);
    }
    return figures;
  }

 private:
  std::size_t size_;
  Problem* problem_;
  std::unique_ptr<PipelineRun> run_;
  std::unique_ptr<LinkFloor> floor_;
  std::unique_ptr<Bound> bound_;
  Survey survey_;
  RunningMean link_floor_;
};

void describe_plan(Figures& figures, const Plan& plan, const PipelineCase& pipeline) {
  figures.streams = static_cast<double>(plan.spec.streams);
  figures.chunks = static_cast<double>(plan.spec.chunks);
  figures.bytes_h2d = static_cast<double>(bytes_up(plan.shape));
  figures.bytes_d2h = static_cast<double>(bytes_down(plan.shape));
  if (!pipeline.id.streams || plan.spec.download_gbps > 0) {
    add_to_label(figures, describe(plan.spec));
  } else if (const std::size_t limit = connection_limit(std::getenv); plan.spec.streams > limit) {
    add_to_label(figures, fmt::format("streams share {} connections", limit));
  }
  if (plan.shape.waits_on_host) add_to_label(figures, "host waits");
  if (row_of(plan.spec.schedule).maps) figures.overlap_note = "in kernel";
}

// These take device memory of their own, so they come before the plan takes its.
Survey baselines(const std::optional<Plan>& plan, Problem& problem, Memory memory,
                 Workbench& bench) {
  const std::size_t device_memory = bench.device_memory_limit();
  Baselines& shared = bench.baselines();
  Survey survey;
  survey.least_kernel_time = survey.kernel_alone = shared.kernel_alone(problem, device_memory);
  survey.figures.kernel_alone_us = survey.kernel_alone.count();
  // `versus` reads none of the rest, and a shorter set-up gives it more pairs of processes.
  if (bench.options().take_turns) return survey;
  if (!plan || plan->spec.schedule != Schedule::serial)
    survey.serial = shared.serial(problem, memory, device_memory, bench.options().pinned_memory);

  const MachineProfile& profile = bench.current_profile();
  const Microseconds link(std::max(transfer_us(bytes_up(problem.shape()), profile.h2d_gbps),
                                   transfer_us(bytes_down(problem.shape()), profile.d2h_gbps)));
  // With a margin, since PCIe may be faster now than it was in the calibration.
  if (survey.kernel_alone < link / 2) return survey;
  if (const auto concurrent = shared.concurrent_kernels(problem, device_memory))
    survey.least_kernel_time = std::min(survey.kernel_alone, *concurrent);
  return survey;
}

void add_prediction(Survey& survey, const Plan& plan, const MachineProfile& profile) {
  if (const auto predicted = predict(plan, profile, survey.kernel_alone)) {
    survey.figures.predicted_us = predicted->count();
    survey.figures.closed_form_us = closed_form(plan, profile, survey.kernel_alone).count();
  }
}

void add_event_time(Survey& survey, PlannedRun& run, std::size_t passes) {
  std::vector<Microseconds> times(passes);
  std::ranges::generate(times, [&] { return run.event_time(); });
  survey.figures.event_us = median(times).count();
}

void add_traced_pass(Survey& survey, PipelineRun& run, std::size_t passes,
                     const PipelineCase& pipeline, const Workbench& bench) {
  std::vector<std::pair<Overlap, Trace>> traced;
  for (Trace& trace : bench.trace(passes, [&] { run.time(); })) {
    const Overlap overlap = overlap_of(trace);
    traced.emplace_back(overlap, std::move(trace));
  }
  if (traced.empty()) return;
  const auto [overlap, trace] =
      median(std::move(traced), [](const auto& pass) { return pass.first.busy_union; });
  survey.overlap = overlap;
  survey.figures.h2d_busy_us = overlap.busy.h2d.count();
  survey.figures.kernel_busy_us = overlap.busy.kernel.count();
  survey.figures.d2h_busy_us = overlap.busy.d2h.count();
  survey.figures.copy_compute_us = overlap.copy_compute.count();
  // The few small copies of such a plan say nothing of its overlap.
  if (survey.figures.overlap_note.empty()) {
    survey.figures.compute_overlap = overlap.compute_overlap;
    survey.figures.overlap = overlap.overlap;
  }
  if (pipeline.keep_trace) pipeline.keep_trace(trace);
}

std::optional<double> against_the_grid(PipelineRun& own, bool may_replay, Problem& problem,
                                       Workbench& bench) {
  const NvtxRange range("against the best");
  const Options& options = bench.options();
  Shape shape = problem.shape();
  shape.replayable &= may_replay;
  std::vector<Rival> rivals;
  for (PlanSpec spec : rival_specs(shape, options)) {
    spec = bench.with_pace(with_limits(spec, bench.limits()), problem.shape());
    rivals.emplace_back([spec, &problem, &options] {
      const auto run = std::make_shared<PlannedRun>(
          problem, spec.memory, make_plan(problem.shape(), spec), ExecutorOptions{options.devices});
      return [run] { return run->time(); };
    });
  }
  return against_best([&] { return own.time(); }, rivals,
                      rivals_budget * (options.full_sweep ? more_in_full_sweep : 1));
}

}  // namespace

std::unique_ptr<Measurement> measure_pipeline(const PipelineCase& pipeline, Workbench& bench) {
  bench.release_cold_timer();
  std::optional<Plan> planned;
  if (pipeline.planner) check_plan(planned.emplace(pipeline.plan(bench)));
  Problem& problem = bench.problem(pipeline.problem);
  Survey survey = baselines(planned, problem, pipeline.memory, bench);

  const NvtxRange range("warm-up");
  const Options& options = bench.options();
  const bool takes_turns = options.take_turns;
  std::unique_ptr<TunedRun> tuned;
  if (!planned) {
    tuned = std::make_unique<TunedRun>(problem, pipeline.memory, pipeline.options(bench),
                                       takes_turns ? tuning_for_turns : TunedRun::usual_tuning);
    if (std::ranges::any_of(tuned->report().trials, &Trial::wrong))
      survey.figures.warnings.emplace_back("it cannot be divided into chunks");
    check_plan(planned.emplace(tuned->plan()));
  }
  const Plan& plan = *planned;
  describe_plan(survey.figures, plan, pipeline);
  // A pipeline's run ends on the host, so for its row, too, events go round an executor's.
  auto executed = std::make_unique<PlannedRun>(problem, pipeline.memory, plan,
                                               ExecutorOptions{options.devices});
  const Microseconds length = executed->time();
  const std::size_t passes = length < long_run ? 3 : 1;
  if (!takes_turns) {
    add_prediction(survey, plan, bench.current_profile());
    add_event_time(survey, *executed, passes);
  }
  std::unique_ptr<PipelineRun> run = std::move(executed);
  if (tuned) run = std::move(tuned);
  add_traced_pass(survey, *run, passes, pipeline, bench);
  // The two sides meet the same PCIe bandwidth, so they need no floor.
  if (takes_turns) {
    return std::make_unique<PipelineMeasurement>(pipeline, problem, std::move(run), nullptr,
                                                 nullptr, std::move(survey));
  }
  // It takes seconds, and the default run has the rivals as rows.
  const bool meets_rivals = options.full_sweep || !options.filter.empty();
  if (!pipeline.planner && starts_pinned(pipeline.memory) && meets_rivals)
    survey.figures.against_best = against_the_grid(*run, pipeline.replayable, problem, bench);

  auto floor =
      std::make_unique<LinkFloor>(problem.uploads(), problem.downloads(), options.device_memory);
  // One card's link does not bound what several can do.
  auto bound = plan.spec.devices == 1 ? std::make_unique<Bound>(*floor, survey.least_kernel_time,
                                                                bench.baselines().bound())
                                      : nullptr;
  static_cast<void>(floor->sample());
  if (length < warm_below) run->time();
  return std::make_unique<PipelineMeasurement>(pipeline, problem, std::move(run), std::move(floor),
                                               std::move(bound), std::move(survey));
}

}  // namespace streamlap
