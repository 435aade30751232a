#pragma once

#include "streamlap/plan/plan.hpp"

namespace streamlap {

// Throws `Unsupported` if the spec does not suit the workload, or if no chunk fits the memory
// limit.
Plan make_plan(const Shape& shape, const PlanSpec& spec);

}  // namespace streamlap
