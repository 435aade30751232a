#pragma once

#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"
#include "streamlap/options.hpp"

namespace streamlap {

// Hands Google Benchmark its flags. Throws `UsageError` for one that nobody knows.
void configure_google_benchmark(const Options& options, const char* program);

// Returns the exit status.
int run_cases(const std::vector<Case>& cases, const Options& options, Machine& machine);

}  // namespace streamlap
