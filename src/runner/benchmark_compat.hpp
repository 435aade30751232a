#pragma once

#include <string>

#include <benchmark/benchmark.h>

// Where Google Benchmark 1.7 differs from 1.8 and later.
namespace streamlap {

using BenchmarkRun = benchmark::BenchmarkReporter::Run;

#ifdef STREAMLAP_BENCHMARK_1_7
inline constexpr bool min_time_takes_units = false;
inline void skip(benchmark::State& state, const std::string& reason) {
  state.SkipWithError(("skipped: " + reason).c_str());
}
inline bool was_measured(const BenchmarkRun& run) { return !run.error_occurred; }
#else
inline constexpr bool min_time_takes_units = true;
inline void skip(benchmark::State& state, const std::string& reason) {
  state.SkipWithMessage(reason);
}
inline bool was_measured(const BenchmarkRun& run) { return !run.skipped; }
#endif

}  // namespace streamlap
