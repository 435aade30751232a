#include "streamlap/suite.hpp"

#include <utility>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/kernel_measurement.hpp"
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
  Microseconds iterate() override { return inner_->iterate(); }
  Figures conclude(Microseconds mean) override { return inner_->conclude(mean); }

 private:
  NvtxRange range_;
  std::unique_ptr<Measurement> inner_;
};

CaseId id_of(const char* family, const ProblemSpec& problem, std::string_view schedule = "",
             std::string_view memory = "") {
  return {
      family,        problem.workload, problem.variant, std::string(schedule), std::string(memory),
      problem.dtype, problem.size,     problem.axes};
}

}  // namespace

void Suite::add_pipelines(const ProblemSpec& problem, Coverage coverage) {
  const auto shared = std::make_shared<const ProblemSpec>(problem);
  const Grid grid = pipeline_grid(problem.make()->shape(), coverage, options());
  for (const PlanSpec& spec : grid.specs) add_pipeline(shared, spec);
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

void Suite::add(const PipelineCase& pipeline) {
  const auto kept = std::make_shared<const PipelineCase>(pipeline);
  const Shape shape = pipeline.problem->make()->shape();
  const bool is_long =
      starts_pinned(pipeline.memory) && bytes_up(shape) + bytes_down(shape) >= long_traffic;
  add(Case{
      .id = pipeline.id,
      .set_up = [kept, bench = bench_] { return measure_pipeline(*kept, *bench); },
      .default_seconds = is_long ? std::optional(seconds_for_long_traffic) : std::nullopt,
      .rerun = [kept, bench = bench_](RacePass pass) { rerun_pipeline(*kept, *bench, pass); }});
}

void Suite::add_kernel(const ProblemSpec& problem) {
  add(Case{.id = id_of("kernel", problem),
           .set_up = [shared = std::make_shared<const ProblemSpec>(problem), bench = bench_] {
             return measure_kernel(shared, *bench);
           }});
}

void Suite::add(Case benchmark) {
  benchmark.set_up = [name = benchmark.id.name(), set_up = std::move(benchmark.set_up)] {
    return std::make_unique<InNamedRange>(name, set_up);
  };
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
