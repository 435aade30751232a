#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "streamlap/harness/case.hpp"

namespace streamlap {

struct RunInfo {
  std::string run_id;
  std::string started;
  std::string host;
  std::string gpu;
  std::string driver;
  std::string cuda;
  std::string commit;
};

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
