#pragma once

#include <string>
#include <vector>

#include "streamlap/case.hpp"

namespace streamlap {

// Google Benchmark's filter rules, on a name as any output spells it. A case that is `on_request`
// needs a positive filter. The second of two cases with one name gains the axis `instance:2`, with
// a warning. Throws `UsageError` for a bad regex or an empty result.
std::vector<Case> select_cases(std::vector<Case> cases, const std::string& filter);

}  // namespace streamlap
