#pragma once

#include <span>
#include <string>

#include "streamlap/detail/timing/intervals.hpp"

namespace streamlap {

// Each kernel's total in microseconds, in the order of their first launches, such as
// "sums 12.5; hinge 40.1 (3 launches)". Empty unless there were several launches.
std::string kernel_times(std::span<const Activity> trace);

}  // namespace streamlap
