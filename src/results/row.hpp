#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"

namespace streamlap {

// One repetition of a case, or an aggregate over its repetitions.
struct Row {
  CaseId id;
  std::string aggregate;  // such as "median"
  std::optional<std::int64_t> repetition;
  std::optional<std::int64_t> iterations;
  std::optional<double> real_us;
  std::optional<double> cpu_us;
  std::string error;
  std::string skipped;
  Figures figures;
};

}  // namespace streamlap
