#pragma once

#include <string>

#include <benchmark/benchmark.h>

// Where Google Benchmark 1.7 differs from 1.8 and later. It has no macro for its version, so the
// members that changed tell them apart.
namespace streamlap {

using BenchmarkRun = benchmark::BenchmarkReporter::Run;

template <class Run>
inline constexpr bool tells_skips_from_errors = requires(Run run) { run.skipped; };

inline constexpr bool min_time_takes_units = tells_skips_from_errors<BenchmarkRun>;

template <class State>
void skip(State& state, const std::string& reason) {
  if constexpr (requires { state.SkipWithMessage(reason); }) {
    state.SkipWithMessage(reason);
  } else {
    state.SkipWithError(("skipped: " + reason).c_str());
  }
}

template <class Run>
bool was_measured(const Run& run) {
  if constexpr (tells_skips_from_errors<Run>) {
    return !run.skipped;
  } else {
    return !run.error_occurred;
  }
}

// As if the run had ended with this error, or else been skipped for this reason.
template <class Run>
void mark_unmeasured(Run& run, const std::string& error, const std::string& skipped) {
  if constexpr (tells_skips_from_errors<Run>) {
    using Skipped = decltype(run.skipped);
    run.skipped = error.empty() ? Skipped::SkippedWithMessage : Skipped::SkippedWithError;
    run.skip_message = error.empty() ? skipped : error;
  } else {
    run.error_occurred = true;
    run.error_message = error.empty() ? "skipped: " + skipped : error;
  }
}

}  // namespace streamlap
