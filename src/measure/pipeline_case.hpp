#pragma once

#include <functional>
#include <memory>

#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/untyped_pipeline.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap {

// A problem and a way to run it. With no planner, it runs as a `Pipeline` would.
struct PipelineCase {
  CaseId id;
  std::shared_ptr<const ProblemSpec> problem;
  Memory memory = Memory::pinned;
  Planner planner;
  // Gets the pass from which the busy times come.
  std::function<void(const Trace&)> keep_trace;
  bool replayable = false;  // that pipeline's option

  [[nodiscard]] Plan plan(Workbench& bench) const;
  // The defaults, but for the flags' devices and limits, and the workload's own tolerance.
  [[nodiscard]] PipelineOptions options(Workbench& bench) const;
};

std::unique_ptr<Measurement> measure_pipeline(const PipelineCase& pipeline, Workbench& bench);

// Runs and verifies, with no proof of the plan first: that would hide what the run can show.
void rerun_pipeline(const PipelineCase& pipeline, Workbench& bench, RacePass pass);

// `rerun_pipeline` as a case's `rerun`. A tuned plan is chosen in the first pass and kept for the
// others, also for those in processes that are forked after this call.
std::function<void(RacePass)> race_passes(const PipelineCase& pipeline, Workbench& bench);

}  // namespace streamlap
