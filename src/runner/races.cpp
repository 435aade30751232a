#include "streamlap/detail/runner/races.hpp"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <span>
#include <system_error>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

enum class Result : std::uint8_t { not_run, right, wrong, skipped };

struct Attempt {
  Result result = Result::right;
  std::string cause;
};

Attempt attempt(const Case& pipeline, RacePass pass, Machine& machine) try {
  if (!machine.usable()) return {Result::not_run, "an earlier case destroyed the CUDA context"};
  pipeline.rerun(pass);
  return {};
} catch (const Unsupported& reason) {
  return {Result::skipped, reason.what()};
} catch (const std::exception& error) {
  return {Result::wrong, error.what()};
}

[[noreturn]] void run_as_child(const std::vector<Case>& cases, RacePass pass, Machine& machine,
                               std::span<Result> results) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // a signal to the parent alone must free the GPU too
  if (pass == RacePass::serialised) setenv("CUDA_LAUNCH_BLOCKING", "1", 1);
  try {
    RunInfo run;
    machine.open(run);
  } catch (const std::exception&) {
    _exit(exit_no_gpu);  // the parent meets the same failure, and reports it
  }
  for (std::size_t index = 0; index < cases.size(); ++index) {
    results[index] = attempt(cases[index], pass, machine).result;
  }
  _exit(exit_fine);
}

std::vector<Result> results_of_child(const std::vector<Case>& cases, RacePass pass,
                                     Machine& machine) {
  if (cases.empty()) return {};
  void* shared =
      mmap(nullptr, cases.size(), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  const std::span results(static_cast<Result*>(shared), cases.size());
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child == 0) run_as_child(cases, pass, machine, results);
  waitpid(child, nullptr, 0);
  std::vector<Result> copy(results.begin(), results.end());
  munmap(shared, cases.size());
  return copy;
}

struct Verdict {
  std::string_view word;
  std::string explanation;
};

Verdict judge(const Case& pipeline, Result serialised, Machine& machine) {
  for (const RacePass pass : {RacePass::normal, RacePass::delayed}) {
    const auto [result, cause] = attempt(pipeline, pass, machine);
    if (result == Result::right) continue;
    if (result == Result::skipped) return {"skipped", cause};
    if (result == Result::not_run || serialised != Result::right) return {"FAILED", cause};
    return {"RACE",
            fmt::format("right when serialised, wrong {}: {}",
                        pass == RacePass::normal ? "in a normal run" : "with delays", cause)};
  }
  if (serialised == Result::right) return {"ok", ""};
  return {"FAILED", serialised == Result::wrong ? "wrong only when serialised"
                                                : "the serialised pass did not run it"};
}

}  // namespace

int check_races(const std::vector<Case>& cases, Machine& machine) {
  unsetenv("CUDA_LAUNCH_BLOCKING");
  // A tuned case keeps the plan of its first pass, which must be made where launches do not block.
  std::vector<Case> tuned = cases;
  std::erase_if(tuned, [](const Case& pipeline) { return pipeline.id.schedule != "auto"; });
  results_of_child(tuned, RacePass::normal, machine);
  const std::vector<Result> serialised = results_of_child(cases, RacePass::serialised, machine);
  RunInfo run;
  machine.open(run);

  std::map<std::string_view, std::size_t> tally;
  for (std::size_t index = 0; index < cases.size(); ++index) {
    const auto [word, explanation] = judge(cases[index], serialised[index], machine);
    ++tally[word];
    fmt::print("{:<8}{}\n", word, cases[index].id.name());
    if (!explanation.empty()) fmt::print("{:<8}{}\n", "", explanation);
    flush_standard_output();
  }
  fmt::print("{} pipelines: {} ok, {} with a race, {} failed otherwise, {} skipped\n", cases.size(),
             tally["ok"], tally["RACE"], tally["FAILED"], tally["skipped"]);
  return tally["RACE"] + tally["FAILED"] == 0 ? exit_fine : exit_failed;
}

}  // namespace streamlap
