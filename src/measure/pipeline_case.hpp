#pragma once

#include <functional>
#include <memory>

#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/executor.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap {

// A problem and a way to run it. With no planner, the plan is tuned.
struct PipelineCase {
  CaseId id;
  std::shared_ptr<const ProblemSpec> problem;
  Memory memory = Memory::pinned;
  Planner planner;
  // Gets the pass from which the busy times come.
  std::function<void(const Trace&)> keep_trace;

  // `report` is filled in if the plan is tuned.
  [[nodiscard]] Plan plan(Workbench& bench, TuneReport* report = nullptr) const;
};

std::unique_ptr<Measurement> measure_pipeline(const PipelineCase& pipeline, Workbench& bench);

// Runs and verifies, with no proof of the plan first: that would hide what the run can show.
void rerun_pipeline(const PipelineCase& pipeline, Workbench& bench, RacePass pass);

// `rerun_pipeline` as a case's `rerun`. A tuned plan is chosen in the first pass and kept for the
// others, also for those in processes that are forked after this call.
std::function<void(RacePass)> race_passes(const PipelineCase& pipeline, Workbench& bench);

}  // namespace streamlap
