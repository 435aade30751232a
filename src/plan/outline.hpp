#pragma once

#include "streamlap/plan.hpp"

namespace streamlap {

// A plan without its steps: the chunks, and the spec with every open choice settled.
Plan outline_plan(const Shape& shape, const PlanSpec& spec, const Places& places = {},
                  Piece window = {});

// How many items apart chunks have to begin, for each to be as aligned as its array.
std::size_t aligning_grain(const Shape& shape);

}  // namespace streamlap
