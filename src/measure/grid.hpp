#pragma once

#include <vector>

#include "streamlap/options.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

struct Grid {
  std::vector<PlanSpec> specs;
  std::vector<Memory> tuned;         // an `auto` case for each
  std::vector<PlanSpec> on_request;  // they seldom win, so they run only when a filter names them
  std::vector<Schedule> staged;      // a case for each, with `usual_staged_spec`
};

// Only what suits the shape. It does not depend on the machine, so neither do names.
Grid pipeline_grid(const Shape& shape, Coverage coverage, const Options& options);

// The plans from pinned memory that `against_best` screens, whichever rows are run.
std::vector<PlanSpec> rival_specs(const Shape& shape, const Options& options);

// What a staged schedule's rule of thumb gives for this many cores, within the limits.
PlanSpec usual_staged_spec(Schedule schedule, const Shape& shape, const PlanSpec& limits,
                           std::size_t cores);

// Whether kernels download pinned arrays, which they do at a pace.
bool paces_downloads(const PlanSpec& spec);

// The same number for plans whose bytes cross the link in the same way.
int means_of_crossing(const PlanSpec& spec);

}  // namespace streamlap
