#include "bench/workloads/vector_sum.hpp"

#include <array>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "streamlap/units.hpp"

namespace streamlap::bench {
namespace {

constexpr std::size_t full_size = 64 * mebi;
constexpr std::size_t quick_size = 16 * mebi;
// On an H100 the kernel then takes about 0.1, 0.5, 1, 2 and 10 times as long as the upload.
constexpr std::array<std::uint32_t, 5> rounds_of_work{256, 1280, 2560, 5120, 25600};
// Overlap gains most here, so the default run maps streams against chunks.
constexpr std::uint32_t balanced_rounds = 2560;

ProblemSpec problem(const SumSettings& settings) {
  ProblemSpec spec{.workload = "vector_sum",
                   .variant = settings.thrust ? "thrust" : "plain",
                   .size = settings.size,
                   .make = [settings] { return std::make_unique<VectorSum>(settings); }};
  if (settings.opaque) spec.variant = "opaque";
  if (settings.rounds != 0) spec.variant = fmt::format("work{}", settings.rounds);
  if (settings.offset != 0) spec.axes = {fmt::format("offset:{}", settings.offset)};
  return spec;
}

}  // namespace

void add_balanced_sum(Suite& suite) {
  for (const std::size_t size : suite.sizes_or({quick_size}))
    suite.add_pipelines(problem({size, balanced_rounds}), Coverage::brief_and_map);
}

void add_vector_sum(Suite& suite) {
  for (const std::size_t size : suite.sizes_or({256 * kibi, 4 * mebi, full_size})) {
    suite.add_pipelines(problem({size}), Coverage::every_schedule);
    suite.add_tuned_pipeline(
        std::make_shared<const ProblemSpec>(problem({.size = size, .opaque = true})),
        Memory::staged);
  }
  for (const std::size_t size : suite.sizes_or({full_size})) {
    for (const std::uint32_t rounds : rounds_of_work) {
      suite.add_pipelines(problem({size, rounds}), rounds == balanced_rounds
                                                       ? Coverage::brief_and_map
                                                       : Coverage::auto_alone);
    }
    for (const std::size_t offset : {0, 1}) {
      for (const bool thrust : {true, false}) suite.add_kernel(problem({size, 0, thrust, offset}));
    }
  }
}

}  // namespace streamlap::bench
