#pragma once

#include <stdexcept>

#include "streamlap/plan/plan.hpp"

namespace streamlap {

struct PlanError : std::logic_error {
  using std::logic_error::logic_error;
};

// Proves from lane order and events alone that every read follows its producer and finds the right
// bytes, that conflicting accesses are ordered, and that each output is produced once. Throws
// `PlanError`, naming the steps at fault.
void check_plan(const Plan& plan);

}  // namespace streamlap
