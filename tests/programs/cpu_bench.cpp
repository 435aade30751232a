#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include <benchmark/benchmark.h>
#include <unistd.h>

// A stranger's Google Benchmark program, for the tests of `streamlap versus`. CPU_BENCH=slow makes
// it slower, CPU_BENCH=faulty breaks it, and CPU_BENCH_WORK=102 gives the `work` rows 2% more.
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

// A chain of loads with a stride, through a table that fits one cache or another.
void work(benchmark::State& state) {
  const char* percent = std::getenv("CPU_BENCH_WORK");
  const std::size_t steps = 100 * std::stoul(percent != nullptr ? percent : "100");
  std::vector<std::size_t> next(static_cast<std::size_t>(state.range(0)));
  const auto stride = static_cast<std::size_t>(state.range(1));
  for (std::size_t at = 0; at < next.size(); ++at) next[at] = (at + stride) % next.size();
  std::size_t at = 0;
  while (state.KeepRunning()) {
    for (std::size_t step = 0; step < steps; ++step) at = next[at];
    benchmark::DoNotOptimize(at);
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
  benchmark::RegisterBenchmark("work", work)
      ->ArgsProduct({benchmark::CreateRange(64, 65536, 4), {1, 3, 9, 17, 33}});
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
