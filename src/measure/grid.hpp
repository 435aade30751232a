#pragma once

#include <cstdint>
#include <vector>

#include "streamlap/options.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

// How many schedules a problem gets when no flag says otherwise.
enum class Coverage : std::uint8_t { brief, brief_and_auto, every_schedule };

struct Grid {
  std::vector<PlanSpec> specs;
  std::vector<Memory> tuned;  // an `auto` case for each
};

// Only what suits the shape. It does not depend on the machine, so neither do names.
Grid pipeline_grid(const Shape& shape, Coverage coverage, const Options& options);

}  // namespace streamlap
