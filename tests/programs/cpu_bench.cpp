#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include <benchmark/benchmark.h>
#include <unistd.h>

// A stranger's Google Benchmark program, for the tests of `streamlap versus`. CPU_BENCH=slow makes
// it slower, and CPU_BENCH=faulty breaks it.
namespace {

bool is(std::string_view mode) {
  const char* chosen = std::getenv("CPU_BENCH");
  return chosen != nullptr && mode == chosen;
}

void sum(benchmark::State& state) {
  const int terms = is("slow") ? 8000 : 1000;
  while (state.KeepRunning()) {
    int total = 0;
    for (int term = 0; term < terms; ++term) benchmark::DoNotOptimize(total += term);
  }
}

// Reports `seconds`, so that no verdict depends on the machine's load.
void add_scripted(const char* name, double seconds, void (*fault)(benchmark::State&) = nullptr) {
  benchmark::RegisterBenchmark(name, [=](benchmark::State& state) {
    if (fault != nullptr && is("faulty")) fault(state);
    while (state.KeepRunning()) state.SetIterationTime(seconds);
  })->UseManualTime();
}

void hang_with_a_child(benchmark::State& /*state*/) {
  static_cast<void>(fork());
  pause();
}

}  // namespace

int main(int argc, char** argv) {
  std::puts(is("slow") ? "Version 2 of the suite" : "Version 1 of the suite");
  benchmark::RegisterBenchmark("sum", sum);
  add_scripted("steady<a(b)*[2]>", 0.01);
  add_scripted("twin", 0.01);
  add_scripted("twin", is("slow") ? 0.0102 : 0.01);
  add_scripted("faster", is("slow") ? 0.009 : 0.01);
  add_scripted(is("slow") ? "renamed/after" : "renamed/before", 0.01);
  add_scripted("fault/crash", 0.01,
               [](benchmark::State&) { static_cast<void>(std::raise(SIGSEGV)); });
  add_scripted("fault/exit", 0.01, [](benchmark::State&) { std::_Exit(0); });
  add_scripted("fault/error", 0.01, [](benchmark::State& state) { state.SkipWithError("wrong"); });
  add_scripted("fault/none", 0.01);
  add_scripted("hang", 0.01, hang_with_a_child);
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  benchmark::RunSpecifiedBenchmarks();
}
