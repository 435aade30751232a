#pragma once

#include <string>
#include <vector>

#include "streamlap/case.hpp"

namespace streamlap {

// Google Benchmark's filter rules, on a name with or without its `/manual_time`. Of cases with one
// name, the first stays. Throws `UsageError` for a bad regex or an empty result.
std::vector<Case> select_cases(std::vector<Case> cases, const std::string& filter);

}  // namespace streamlap
