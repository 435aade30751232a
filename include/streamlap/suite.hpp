#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/options.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/untyped_pipeline.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap {

class Workbench;
struct PipelineCase;

// The cases of a benchmark program, in the order in which they will run. `run_benchmarks` hands one
// to your function to fill. Adding a case touches no GPU, and a filter may leave it out later.
// Cases that share a `SharedProblem` and follow each other fill its inputs only once.
class Suite {
 public:
  using SharedProblem = std::shared_ptr<const ProblemSpec>;

  explicit Suite(Workbench& bench) : bench_(&bench) {}

  // Every schedule and the kernel alone, for what `make` gives at each size, such as a `Pipeline`'s
  // `workload(size, parameters...)`. `make` must not use the GPU. `--sizes` replaces
  // `default_sizes`, and `--quick` takes the middle one.
  void add_workload(const std::string& name, const std::vector<std::size_t>& default_sizes,
                    const std::function<FunctionWorkload(std::size_t)>& make,
                    const WorkloadCheck& check);

  // The same for a `VerifiedWorkload` that is constructed from its size.
  template <class SizedWorkload>
  void add_workload(const std::string& name, const std::vector<std::size_t>& default_sizes) {
    add_sizes(name, default_sizes,
              [](std::size_t size) { return std::make_unique<SizedWorkload>(size); });
  }

  // `pipeline` cases for a grid of schedules. `--streams`, `--chunks`, `--sweep` and `--quick`
  // change it.
  void add_pipelines(const ProblemSpec& problem, Coverage coverage);
  // One `pipeline` case. The flags give the spec its devices and limits on memory.
  void add_pipeline(const SharedProblem& problem, PlanSpec spec, bool on_request = false);
  // A plan of the caller's own making, under a schedule name of their choice.
  void add_pipeline(const SharedProblem& problem, const std::string& schedule, Memory memory,
                    Planner planner);
  // The schedule `auto`: a `Pipeline` with default options, on this kind of memory.
  void add_tuned_pipeline(const SharedProblem& problem, Memory memory);
  // A `kernel` case: the whole problem's launch on resident data, with a cold cache.
  void add_kernel(const ProblemSpec& problem);
  // A case with a measurement of the caller's own. One that runs out of memory is skipped.
  void add(Case benchmark);

  [[nodiscard]] std::vector<std::size_t> sizes_or(const std::vector<std::size_t>& defaults) const {
    return options().sizes.empty() ? defaults : options().sizes;
  }
  // The command line, as parsed.
  [[nodiscard]] const Options& options() const;
  // For the measurements in bench/. `Workbench` is not part of the installed interface.
  [[nodiscard]] Workbench& bench() const { return *bench_; }
  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }

 private:
  using SizedMaker = std::function<std::unique_ptr<VerifiedWorkload>(std::size_t)>;

  void add_sizes(const std::string& name, const std::vector<std::size_t>& default_sizes,
                 const SizedMaker& make);
  void add_grid(const SharedProblem& problem, Coverage coverage);
  void add_pipeline_case(PipelineCase pipeline);
  void add_kernel_case(const SharedProblem& problem);

  Workbench* bench_;
  std::vector<Case> cases_;
  // Of the last problem added, so that its workload is not made again for each of its cases.
  SharedProblem shaped_problem_;
  Shape shape_;
};

// A whole `main`: parses the flags, calls `define`, runs the cases and returns the exit status.
// `commit` goes into the results unless `--commit` gives another.
int run_benchmarks(int argc, char** argv, const std::function<void(Suite&)>& define,
                   const std::string& commit = "");

}  // namespace streamlap
