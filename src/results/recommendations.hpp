#pragma once

#include <string>
#include <vector>

#include "streamlap/detail/results/row.hpp"

namespace streamlap {

// What an engineer should do on the machine that gave these rows, and what it gains: a short
// paragraph for each question that they answer. Give one measured row for each case.
std::vector<std::string> recommendations(const std::vector<Row>& rows);

// Such as "vector_sum/plain".
std::string workload_name(const CaseId& id);
// Such as "depth/pinned/streams:4/chunks:16".
std::string plan_name(const CaseId& id);

}  // namespace streamlap
