#pragma once

#include <string>

#include "streamlap/detail/results/row.hpp"

namespace streamlap {

std::string csv_header();
std::string csv_line(const Row& row, const RunInfo& run);

}  // namespace streamlap
