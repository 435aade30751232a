#include "streamlap/suite.hpp"

#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/kernel_measurement.hpp"
#include "streamlap/detail/measure/pipeline_case.hpp"
#include "streamlap/detail/measure/timeline.hpp"
#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/runner/command.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

// The usual time holds only four such iterations, too few for a link that wavers.
constexpr std::size_t long_traffic = 512 * mebi;
constexpr double seconds_for_long_traffic = 0.1;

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

}  // namespace

const Options& Suite::options() const { return bench_->options(); }

void Suite::add_pipelines(const ProblemSpec& problem, Coverage coverage) {
  const auto shared = std::make_shared<const ProblemSpec>(problem);
  shaped_problem_ = shared;
  shape_ = problem.make()->shape();
  const Grid grid = pipeline_grid(shape_, coverage, options());
  for (const PlanSpec& spec : grid.specs) add_pipeline(shared, spec);
  for (const PlanSpec& spec : grid.on_request) {
    add_pipeline(shared, spec);
    cases_.back().on_request = true;
  }
  for (const Memory memory : grid.tuned) add_tuned_pipeline(shared, memory);
}

void Suite::add_pipeline(const SharedProblem& problem, PlanSpec spec) {
  CaseId id = id_of("pipeline", *problem, name_of(spec.schedule), name_of(spec.memory));
  id.streams = spec.streams;
  id.chunks = spec.chunks;
  spec.devices = options().devices.size();
  spec.device_memory = options().device_memory;
  add(PipelineCase{id, problem, spec.memory,
                   [spec](const Shape& shape) { return make_plan(shape, spec); }});
}

void Suite::add_pipeline(const SharedProblem& problem, const std::string& schedule, Memory memory,
                         Planner planner) {
  add(PipelineCase{id_of("pipeline", *problem, schedule, name_of(memory)), problem, memory,
                   std::move(planner)});
}

void Suite::add_tuned_pipeline(const SharedProblem& problem, Memory memory) {
  add_pipeline(problem, "auto", memory, nullptr);
}

void Suite::add(PipelineCase pipeline) {
  if (std::exchange(shaped_problem_, pipeline.problem) != pipeline.problem)
    shape_ = pipeline.problem->make()->shape();
  if (const std::filesystem::path& folder = options().timeline_folder; !folder.empty()) {
    pipeline.keep_trace = [folder, name = pipeline.id.name()](const Trace& trace) {
      write_whole_file(folder / timeline_file_name(name), chrome_trace(trace, name));
    };
  }
  const bool is_long =
      starts_pinned(pipeline.memory) && bytes_up(shape_) + bytes_down(shape_) >= long_traffic;
  add(Case{.id = pipeline.id,
           .set_up = [pipeline, bench = bench_] { return measure_pipeline(pipeline, *bench); },
           .default_seconds = is_long ? std::optional(seconds_for_long_traffic) : std::nullopt,
           .rerun = race_passes(pipeline, *bench_)});
}

void Suite::add_kernel(const ProblemSpec& problem) {
  add(Case{.id = id_of("kernel", problem),
           .set_up = [shared = std::make_shared<const ProblemSpec>(problem), bench = bench_] {
             return measure_kernel(shared, *bench);
           }});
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
  cases_.push_back(std::move(benchmark));
}

int run_benchmarks(int argc, char** argv, const std::function<void(Suite&)>& define,
                   const std::string& commit) {
  return run_command(argc, argv, [&](Options& options) {
    if (options.commit.empty()) options.commit = commit;
    const auto bench = std::make_shared<Workbench>(options);
    Suite suite(*bench);
    define(suite);
    return Program{bench, suite.cases()};
  });
}

}  // namespace streamlap
