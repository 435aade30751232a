#pragma once

#include <stdexcept>
#include <string>

namespace streamlap {

inline constexpr int exit_fine = 0;
inline constexpr int exit_failed = 1;
inline constexpr int exit_usage = 2;
inline constexpr int exit_no_gpu = 3;

// Bad flags or input.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NoGpu : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A valid request that is beyond this machine: the case is skipped, with this reason.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// On standard error, and once for each text.
void warn(const std::string& text);

}  // namespace streamlap
