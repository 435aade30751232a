#include "streamlap/detail/runner/command.hpp"

#include <algorithm>
#include <iostream>

#include <fmt/format.h>

#include "streamlap/detail/results/output_file.hpp"
#include "streamlap/detail/runner/benchmark_run.hpp"
#include "streamlap/detail/runner/races.hpp"
#include "streamlap/detail/runner/selection.hpp"
#include "streamlap/detail/runner/turns.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

void require_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw UsageError(fmt::format("cannot write {}: {}", folder.string(), error.message()));
  OutputFile::require_writable(folder / "timeline.json");
}

int write_calibration(const std::filesystem::path& file, Machine& machine) {
  OutputFile::require_writable(file);
  RunInfo run;
  machine.open(run);
  std::ranges::for_each(machine.distortions(), warn);
  write_whole_file(file, machine.calibration_json());
  std::cerr << "Wrote the profile of " << run.gpu << " to " << file.string() << '\n';
  return exit_fine;
}

int dispatch(const Options& options, Program program) {
  if (!options.calibration_file.empty())
    return write_calibration(options.calibration_file, *program.machine);
  if (options.check_races)
    std::erase_if(program.cases, [](const Case& candidate) { return !candidate.rerun; });
  for (Case& candidate : program.cases) candidate.on_request &= !options.full_sweep;
  if (options.take_turns) {
    // Each case is asked for by name, so this filter takes those on request too.
    take_turns(select_cases(std::move(program.cases), "^."), *program.machine);
    return exit_fine;
  }
  const std::vector<Case> cases = select_cases(std::move(program.cases), options.filter);
  if (options.list_only) {
    for (const Case& benchmark : cases) std::cout << benchmark.id.name() << '\n';
    return exit_fine;
  }
  if (options.check_races) return check_races(cases, *program.machine);
  if (!options.out.empty()) OutputFile::require_writable(options.out);
  if (!options.timeline_folder.empty()) require_folder(options.timeline_folder);
  return run_cases(cases, options, *program.machine);
}

int refuse(const std::exception& error, int status) {
  std::cerr << "error: " << error.what() << '\n';
  return status;
}

}  // namespace

int run_command(int argc, char** argv, const std::function<Program(Options&)>& define) try {
  std::optional<Options> options = parse_options(argc, argv);
  int status = exit_fine;
  if (options) {
    configure_google_benchmark(*options, argv[0]);
    status = dispatch(*options, define(*options));
  }
  if (status == exit_fine) flush_standard_output();
  return status;
} catch (const UsageError& error) {
  return refuse(error, exit_usage);
} catch (const NoGpu& error) {
  return refuse(error, exit_no_gpu);
} catch (const std::exception& error) {
  return refuse(error, exit_failed);
}

}  // namespace streamlap
