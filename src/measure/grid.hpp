#pragma once

#include <vector>

#include "streamlap/options.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

struct Grid {
  std::vector<PlanSpec> specs;
  std::vector<Memory> tuned;         // an `auto` case for each
  bool replayed = false;             // and one from pinned memory that may choose a graph
  std::vector<PlanSpec> on_request;  // they seldom win, so they run only when a filter names them
  std::vector<Schedule> staged;      // a case for each, with the tuner's first spec of it
  std::vector<PlanSpec> map;         // streams against chunks; some are in `specs` too
};

// From here on a row takes a third of a second or more.
inline constexpr std::size_t costly_traffic = 256 * mebi;

// Only what suits the shape. It does not depend on the machine, so neither do names.
Grid pipeline_grid(const Shape& shape, Coverage coverage, const Options& options);

// The plans from pinned memory that `against_best` screens, whichever rows are run.
std::vector<PlanSpec> rival_specs(const Shape& shape, Options options);

// Whether kernels download pinned arrays, which they do at a pace.
bool paces_downloads(const PlanSpec& spec);

}  // namespace streamlap
