#pragma once

#include "streamlap/plan.hpp"

namespace streamlap {

// A plan without its steps: the chunks, and the spec with every open choice settled.
Plan outline_plan(const Shape& shape, const PlanSpec& spec, const Places& places = {});

}  // namespace streamlap
