#pragma once

#include <functional>
#include <memory>

#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/executor.hpp"

namespace streamlap {

using Planner = std::function<Plan(const Shape&)>;

// A problem and a way to run it. With no planner, the plan is tuned.
struct PipelineCase {
  CaseId id;
  std::shared_ptr<const ProblemSpec> problem;
  Memory memory = Memory::pinned;
  Planner planner;

  [[nodiscard]] Plan plan(Workbench& bench) const;
};

std::unique_ptr<Measurement> measure_pipeline(const PipelineCase& pipeline, Workbench& bench);

// Runs and verifies, with no proof of the plan first: that would hide what the run can show.
void rerun_pipeline(const PipelineCase& pipeline, Workbench& bench, RacePass pass);

}  // namespace streamlap
