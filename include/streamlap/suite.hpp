#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/pipeline_case.hpp"

namespace streamlap {

// The cases of a benchmark program, in the order in which they will run.
class Suite {
 public:
  using SharedProblem = std::shared_ptr<const ProblemSpec>;

  explicit Suite(Workbench& bench) : bench_(&bench) {}

  // Every schedule and the kernel alone, for a workload that is constructed from its size.
  template <class SizedWorkload>
  void add_workload(const std::string& name, const std::vector<std::size_t>& default_sizes) {
    for (const std::size_t size : sizes_or(default_sizes)) {
      const ProblemSpec problem{.workload = name, .variant = "plain", .size = size, .make = [size] {
                                  return std::make_unique<SizedWorkload>(size);
                                }};
      add_pipelines(problem, Coverage::every_schedule);
      add_kernel(problem);
    }
  }

  void add_pipelines(const ProblemSpec& problem, Coverage coverage);
  void add_pipeline(const SharedProblem& problem, PlanSpec spec);
  // A plan of the caller's own making, under a schedule name of their choice.
  void add_pipeline(const SharedProblem& problem, const std::string& schedule, Memory memory,
                    Planner planner);
  void add_tuned_pipeline(const SharedProblem& problem, Memory memory);
  void add_kernel(const ProblemSpec& problem);
  void add(Case benchmark);

  [[nodiscard]] std::vector<std::size_t> sizes_or(const std::vector<std::size_t>& defaults) const {
    return options().sizes.empty() ? defaults : options().sizes;
  }
  [[nodiscard]] const Options& options() const { return bench_->options(); }
  [[nodiscard]] Workbench& bench() const { return *bench_; }
  [[nodiscard]] const std::vector<Case>& cases() const { return cases_; }

 private:
  void add(const PipelineCase& pipeline);

  Workbench* bench_;
  std::vector<Case> cases_;
};

// A whole `main`. `commit` goes into the results unless `--commit` gives another.
int run_benchmarks(int argc, char** argv, const std::function<void(Suite&)>& define,
                   const std::string& commit = "");

}  // namespace streamlap
