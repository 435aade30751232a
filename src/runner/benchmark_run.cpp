#include "streamlap/detail/runner/benchmark_run.hpp"

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include <fmt/format.h>

#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/runner/reporter.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr const char* usual_min_time = "0.05s";

class CaseFixture : public benchmark::Fixture {
 public:
  CaseFixture(Session& session, const Case& benchmark, Microseconds min_time)
      : session_(&session), case_(&benchmark), min_time_(min_time) {}

 protected:
  void BenchmarkCase(benchmark::State& state) override { session_->run(*case_, state, min_time_); }

 private:
  Session* session_;
  const Case* case_;
  Microseconds min_time_;
};

// 0 where the iterations are counted, as in the dry run of Google Benchmark 1.9.1 and later.
Microseconds min_time_of(const Case& benchmark, const Options& options) {
  const bool may_be_dry = std::getenv("BENCHMARK_DRY_RUN") != nullptr ||
                          std::ranges::any_of(options.benchmark_flags, [](const std::string& flag) {
                            return flag.starts_with("--benchmark_dry_run");
                          });
  if (benchmark.iterations || options.min_time.ends_with('x') || may_be_dry) return {};
  return std::chrono::duration<double>(
      options.min_time.empty() ? benchmark.default_seconds.value_or(std::stod(usual_min_time))
                               : std::stod(options.min_time));
}

void register_case(Session& session, const Case& benchmark, const Options& options) {
  const auto fixture =
      std::make_shared<CaseFixture>(session, benchmark, min_time_of(benchmark, options));
  auto* registered = benchmark::RegisterBenchmark(
      benchmark.id.name().c_str(), [fixture](benchmark::State& state) { fixture->Run(state); });
  registered->UseManualTime();
  if (options.style.time_unit.empty()) registered->Unit(benchmark::kMicrosecond);
  if (benchmark.iterations) {
    registered->Iterations(*benchmark.iterations);
  } else if (benchmark.default_seconds && options.min_time.empty()) {
    registered->MinTime(*benchmark.default_seconds);
  } else if (!min_time_takes_units && options.min_time.ends_with('x')) {
    registered->Iterations(std::stoi(options.min_time));
  }
}

RunInfo describe_run(const Options& options, Machine& machine) {
  RunInfo run = start_run(machine, options.commit);
  for (const auto& [key, value] : {std::pair{"run_id", run.run_id},
                                   {"gpu", run.gpu},
                                   {"driver", run.driver},
                                   {"cuda", run.cuda},
                                   {"commit", run.commit},
                                   {"gpu_uuid", run.gpu_uuid},
                                   {"pci_address", run.pci_address}}) {
    benchmark::AddCustomContext(key, value);
  }
  return run;
}

void write_to_standard_output(const std::string& text) {
  std::cout << text;
  flush_standard_output();
}

}  // namespace

void configure_google_benchmark(const Options& options, const char* program) {
  std::vector<std::string> flags = options.benchmark_flags;
  std::string min_time = options.min_time.empty() ? usual_min_time : options.min_time;
  if (min_time.ends_with('s') || (!min_time_takes_units && min_time.ends_with('x')))
    min_time.pop_back();
  if (min_time_takes_units && !min_time.ends_with('x')) min_time += 's';
  flags.push_back("--benchmark_min_time=" + min_time);
  flags.emplace_back("--benchmark_min_warmup_time=0");  // the session does it
  flags.emplace_back("--benchmark_list_tests=false");
  // It calls a file reporter only if it has a file to open, and it would empty the real one.
  flags.emplace_back(options.out.empty() ? "--benchmark_out=" : "--benchmark_out=/dev/null");
  if (!options.style.time_unit.empty())
    flags.push_back("--benchmark_time_unit=" + options.style.time_unit);

  // It keeps the program's name, and writes to none of the strings.
  std::vector<char*> arguments{const_cast<char*>(program)};
  for (std::string& flag : flags) arguments.push_back(flag.data());
  int count = static_cast<int>(arguments.size());
  benchmark::Initialize(&count, arguments.data(), [] {
    std::cerr << "error: Google Benchmark refused a flag; see --help\n";
    std::exit(exit_usage);
  });
  if (count > 1)
    throw UsageError(fmt::format("unknown flag or bad value '{}'; see --help", arguments[1]));
}

int run_cases(const std::vector<Case>& cases, const Options& options, Machine& machine) {
  const RunInfo run = describe_run(options, machine);
  std::ranges::for_each(machine.distortions(), warn);
  Session session(cases, machine, options.warm_up);
  for (const Case& benchmark : cases) register_case(session, benchmark, options);

  const auto file = options.out.empty() ? nullptr : std::make_unique<OutputFile>(options.out);
  Reporter display(options.display_format, write_to_standard_output, session, run,
                   {cases.size(), options.style});
  Reporter to_file(options.out_format, [&](const std::string& text) { file->write(text); }, session,
                   run, {cases.size(), {.time_unit = options.style.time_unit}});
  const auto say_why_unfinished = [&](const std::string& cause) {
    // Not `cerr`, which would first flush a standard output that may be stuck.
    std::clog << "error: " << cause << '\n';
    if (file && file->unfinished_path().extension() == ".partial")
      std::clog << "The finished rows are in " << file->unfinished_path().string() << '\n';
  };
  {
    const InterruptDeadline deadline([&] {
      if (file) to_file.Finalize();
      display.Finalize();
      say_why_unfinished("interrupted");
    });
    benchmark::RunSpecifiedBenchmarks(&display, file ? &to_file : nullptr, ".");
    benchmark::ClearRegisteredBenchmarks();
    session.release();
  }

  if (const std::string cause = session.abandoned(); !cause.empty()) {
    say_why_unfinished(cause);
    if (interruption() != 0) static_cast<void>(std::raise(interruption()));
    return exit_failed;
  }
  if (file) file->commit();
  if (session.any_failed()) std::cerr << "error: some cases failed; their rows give the causes\n";
  return session.any_failed() ? exit_failed : exit_fine;
}

}  // namespace streamlap
