#include "bench/workloads/fdtd.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "streamlap/units.hpp"

namespace streamlap::bench {
namespace {

constexpr std::size_t max_steps = 200;
constexpr std::size_t min_steps = 2;
constexpr std::size_t rotating_snapshots = 3;

Suite::SharedProblem problem(const char* variant, const FdtdSettings& settings) {
  return std::make_shared<const ProblemSpec>(
      ProblemSpec{.workload = "fdtd",
                  .variant = variant,
                  .dtype = "double",
                  .size = settings.cells,
                  .axes = {fmt::format("steps:{}", settings.steps)},
                  .make = [settings] { return std::make_unique<Fdtd>(settings); }});
}

}  // namespace

void add_fdtd(Suite& suite) {
  for (const std::size_t cells : suite.sizes_or({kibi, mebi})) {
    // Past 1 Mi cells there are fewer steps, since every snapshot is kept.
    const std::size_t steps = std::clamp(max_steps * mebi / cells, min_steps, max_steps);
    const bool on_request = suite.options().sizes.empty() && cells == mebi;  // seconds a row
    // A download to pageable memory holds the host until it is done.
    suite.add_pipeline(
        problem("blocking", {cells, steps}),
        {.schedule = Schedule::depth, .memory = Memory::pageable, .chunks = steps, .slots = 1},
        on_request);
    suite.add_pipeline(problem("overlapped", {cells, steps}),
                       {.schedule = Schedule::engines,
                        .streams = engine_streams,
                        .chunks = steps,
                        .slots = rotating_snapshots},
                       on_request);
    suite.add_tuned_pipeline(problem("tuned", {cells, steps, true}), Memory::pinned);
  }
}

}  // namespace streamlap::bench
