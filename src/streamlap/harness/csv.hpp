#pragma once

#include <string>

#include "streamlap/harness/row.hpp"

namespace streamlap {

std::string csv_header();
std::string csv_line(const Row& row, const RunInfo& run);

}  // namespace streamlap
