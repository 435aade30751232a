#include "streamlap/suite.hpp"

#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/kernel_measurement.hpp"
#include "streamlap/detail/measure/pipeline_case.hpp"
#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/detail/timing/timeline.hpp"
#include "streamlap/detail/tune/candidates.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

// The usual time holds only four such iterations, too few for a headline on a link that wavers.
constexpr std::size_t long_traffic = 512 * mebi;
constexpr double seconds_for_long_traffic = 0.1;
// A gated kernel's time hardly varies, and each iteration also empties the cache.
constexpr double seconds_for_a_kernel = 0.01;

// The map's cells are many, and are read beside their neighbours. A fixed count of long iterations
// spares them the trial run with which Google Benchmark would find one.
void time_briefly(Case& cell, const Shape& shape) {
  if (traffic_of(shape) >= costly_traffic) {
    cell.iterations = 3;
  } else {
    cell.default_seconds = 0.015;
  }
}

// One NVTX range from a case's set-up to its last repetition.
class InNamedRange : public Measurement {
 public:
  InNamedRange(const std::string& name, const std::function<std::unique_ptr<Measurement>()>& set_up)
      : range_(name), inner_(set_up()) {}

  void prepare(bool last) override { inner_->prepare(last); }
  void prepare_for_time_only() override { inner_->prepare_for_time_only(); }
  Microseconds iterate() override { return inner_->iterate(); }
  Figures conclude(Microseconds mean) override { return inner_->conclude(mean); }

 private:
  NvtxRange range_;
  std::unique_ptr<Measurement> inner_;
};

// A card that is too small or too full is no fault of the case.
auto skipping_without_memory(auto&& work) try { return work(); } catch (const CudaError& error) {
  if (error.status() != cudaErrorMemoryAllocation) throw;
  throw Unsupported(fmt::format("out of memory, with {} free on the device: {}",
                                format_bytes(free_device_bytes()), error.what()));
}

CaseId id_of(const char* family, const ProblemSpec& problem, std::string_view schedule = "",
             std::string_view memory = "") {
  return {
      family,        problem.workload, problem.variant, std::string(schedule), std::string(memory),
      problem.dtype, problem.size,     problem.axes};
}

CaseId id_of(const ProblemSpec& problem, const PlanSpec& spec) {
  CaseId id = id_of("pipeline", problem, name_of(spec.schedule), name_of(spec.memory));
  id.streams = spec.streams;
  id.chunks = spec.chunks;
  return id;
}

PlanSpec usual_staged_spec(Schedule schedule, const Shape& shape, const PlanSpec& limits) {
  const Places places(shape.arrays.size(), Place::pageable);
  const std::vector<PlanSpec> specs = candidate_specs({.shape = &shape,
                                                       .places = &places,
                                                       .items = shape.items,
                                                       .limits = limits,
                                                       .may_map = true});
  const auto found = std::ranges::find(specs, schedule, &PlanSpec::schedule);
  if (found == specs.end()) throw Unsupported("the workload has nothing to stage");
  return with_limits(*found, limits);
}

class CheckedWorkload : public DefinedWorkload {
 public:
  CheckedWorkload(FunctionWorkload work, WorkloadCheck check)
      : DefinedWorkload(std::move(work)), check_(std::move(check)) {}

  void fill(const HostArrays& inputs) const override { check_.fill(inputs); }
  void verify(const HostArrays& inputs, const HostArrays& results) const override {
    check_.verify(inputs, results);
  }
  [[nodiscard]] std::optional<Tolerance> tuning_tolerance() const override {
    return check_.tuning_tolerance;
  }

 private:
  WorkloadCheck check_;
};

}  // namespace

const Options& Suite::options() const { return bench_->options(); }

void Suite::add_workload(const std::string& name, const std::vector<std::size_t>& default_sizes,
                         const std::function<FunctionWorkload(std::size_t)>& make,
                         const WorkloadCheck& check) {
  if (!make || !check.fill || !check.verify) {
    throw std::invalid_argument(
        fmt::format("workload '{}' needs a definition, a `fill` and a `verify`", name));
  }
  add_sizes(name, default_sizes, [make, check](std::size_t size) {
    return std::make_unique<CheckedWorkload>(make(size), check);
  });
}

void Suite::add_sizes(const std::string& name, const std::vector<std::size_t>& default_sizes,
                      const SizedMaker& make) {
  std::vector<std::size_t> usual = default_sizes;
  if (options().quick && !usual.empty()) usual = {median(usual)};
  for (const std::size_t size : sizes_or(usual)) {
    const auto problem = std::make_shared<const ProblemSpec>(
        ProblemSpec{.workload = name, .variant = "plain", .size = size, .make = [make, size] {
                      return make(size);
                    }});
    add_grid(problem, Coverage::every_schedule);
    add_kernel_case(problem);
  }
}

void Suite::add_pipelines(const ProblemSpec& problem, Coverage coverage) {
  add_grid(std::make_shared<const ProblemSpec>(problem), coverage);
}

void Suite::add_grid(const SharedProblem& problem, Coverage coverage) {
  shaped_problem_ = problem;
  shape_ = problem->make()->shape();
  const Grid grid = pipeline_grid(shape_, coverage, options());
  const auto add_paced = [&](const PlanSpec& spec) {
    add_pipeline_case(
        {id_of(*problem, spec), problem, spec.memory, [spec, bench = bench_](const Shape& shape) {
           return make_plan(shape, bench->with_pace(with_limits(spec, bench->limits()), shape));
         }});
  };
  for (const PlanSpec& spec : grid.map) {
    add_paced(spec);
    if (options().min_time.empty() && std::ranges::count(grid.specs, spec) == 0)
      time_briefly(cases_.back(), shape_);
  }
  for (const PlanSpec& spec : grid.specs) {
    if (std::ranges::count(grid.map, spec) == 0) add_paced(spec);
  }
  for (const PlanSpec& spec : grid.on_request) {
    add_paced(spec);
    cases_.back().on_request = true;
  }
  for (const Schedule schedule : grid.staged) {
    add_pipeline(problem, std::string(name_of(schedule)), Memory::staged,
                 [schedule, limits = bench_->limits()](const Shape& shape) {
                   return make_plan(shape, usual_staged_spec(schedule, shape, limits));
                 });
  }
  for (const Memory memory : grid.tuned) add_tuned_pipeline(problem, memory);
  if (grid.replayed) {
    add_pipeline_case({.id = id_of("pipeline", *problem, "auto_replayable", "pinned"),
                       .problem = problem,
                       .replayable = true});
  }
}

void Suite::add_pipeline(const SharedProblem& problem, PlanSpec spec, bool on_request) {
  spec = with_limits(spec, bench_->limits());
  add_pipeline_case({id_of(*problem, spec), problem, spec.memory,
                     [spec](const Shape& shape) { return make_plan(shape, spec); }});
  cases_.back().on_request = on_request;
}

void Suite::add_pipeline(const SharedProblem& problem, const std::string& schedule, Memory memory,
                         Planner planner) {
  add_pipeline_case({id_of("pipeline", *problem, schedule, name_of(memory)), problem, memory,
                     std::move(planner)});
}

void Suite::add_tuned_pipeline(const SharedProblem& problem, Memory memory) {
  add_pipeline(problem, "auto", memory, nullptr);
}

void Suite::add_pipeline_case(PipelineCase pipeline) {
  if (std::exchange(shaped_problem_, pipeline.problem) != pipeline.problem)
    shape_ = pipeline.problem->make()->shape();
  if (const std::filesystem::path& folder = options().timeline_folder; !folder.empty()) {
    pipeline.keep_trace = [folder, name = pipeline.id.name()](const Trace& trace) {
      write_whole_file(folder / timeline_file_name(name), chrome_trace(trace, name));
    };
  }
  const bool is_long = !pipeline.planner && traffic_of(shape_) >= long_traffic;
  add(Case{.id = pipeline.id,
           .set_up = [pipeline, bench = bench_] { return measure_pipeline(pipeline, *bench); },
           .default_seconds = is_long ? std::optional(seconds_for_long_traffic) : std::nullopt,
           .rerun = race_passes(pipeline, *bench_),
           .load = [problem = pipeline.problem, bench = bench_] { bench->problem(problem); }});
}

void Suite::add_kernel(const ProblemSpec& problem) {
  add_kernel_case(std::make_shared<const ProblemSpec>(problem));
}

void Suite::add_kernel_case(const SharedProblem& problem) {
  add(Case{.id = id_of("kernel", *problem),
           .set_up = [problem, bench = bench_] { return measure_kernel(problem, *bench); },
           .default_seconds = seconds_for_a_kernel,
           .load = [problem, bench = bench_] { bench->problem(problem); }});
}

void Suite::add(Case benchmark) {
  benchmark.set_up = [name = benchmark.id.name(), set_up = std::move(benchmark.set_up)] {
    return skipping_without_memory([&] { return std::make_unique<InNamedRange>(name, set_up); });
  };
  if (benchmark.rerun) {
    benchmark.rerun = [rerun = std::move(benchmark.rerun)](RacePass pass) {
      skipping_without_memory([&] { rerun(pass); });
    };
  }
  if (benchmark.load)
    benchmark.load = [load = std::move(benchmark.load)] { skipping_without_memory(load); };
  cases_.push_back(std::move(benchmark));
}

}  // namespace streamlap
