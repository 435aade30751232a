#pragma once

#include <string>

#include "streamlap/plan.hpp"

// The checks that need no knowledge of order. Each returns the fault, or nothing.
namespace streamlap {

// Of the shape, the chunks and the counts of lanes.
std::string outline_fault(const Plan& plan);

// Of one step on its own: its lane, its mover and its ranges. The outline has to be sound.
std::string step_fault(const Plan& plan, const Step& step);

}  // namespace streamlap
