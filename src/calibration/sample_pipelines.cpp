#include "streamlap/detail/calibration/sample_pipelines.hpp"

#include <algorithm>
#include <array>

#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/executor.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t item_bytes = 256;

class CopyFirstInput : public Workload {
 public:
  CopyFirstInput(std::size_t inputs, std::size_t bytes) : inputs_(inputs), bytes_(bytes) {}

  [[nodiscard]] Shape shape() const override {
    Shape shape{bytes_ / item_bytes, std::vector(inputs_, Array{"in", Role::in, item_bytes})};
    shape.arrays.push_back({"out", Role::out, item_bytes});
    return shape;
  }

  void launch(const Chunk& chunk, cudaStream_t stream) const override {
    kernel_copy(chunk.arrays.back(), chunk.arrays.front(), chunk.count * item_bytes, stream);
  }

 private:
  std::size_t inputs_;
  std::size_t bytes_;
};

// Few and many streams and chunks, so that each cost decides some plan's time.
constexpr std::array sample_specs{PlanSpec{Schedule::depth, Memory::pinned, 1, 3},
                                  PlanSpec{Schedule::depth, Memory::pinned, 3, 3},
                                  PlanSpec{Schedule::depth, Memory::pinned, 2, 12},
                                  PlanSpec{Schedule::depth, Memory::pinned, 6, 12},
                                  PlanSpec{Schedule::depth, Memory::pinned, 6, 40},
                                  PlanSpec{Schedule::depth, Memory::pinned, 24, 24},
                                  PlanSpec{Schedule::breadth, Memory::pinned, 1, 12},
                                  PlanSpec{Schedule::breadth, Memory::pinned, 6, 24},
                                  PlanSpec{Schedule::breadth, Memory::pinned, 12, 40},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 5},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 24},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 72},
                                  PlanSpec{Schedule::graph, Memory::pinned, 3, 12},
                                  PlanSpec{Schedule::graph, Memory::pinned, 3, 40},
                                  PlanSpec{Schedule::paced, Memory::pinned, 3, 3},
                                  PlanSpec{Schedule::movers, Memory::pinned, 3, 10},
                                  PlanSpec{Schedule::movers, Memory::pinned, 3, 24},
                                  PlanSpec{}};

struct Arrays {
  std::size_t inputs;
  std::size_t bytes;  // of each
};

// With one input and with three, the cost of a copy can be told from the cost of a launch. The
// longest arrays keep both directions busy, where the others leave the host to set the pace.
constexpr std::array sample_arrays{Arrays{1, 768 * kibi}, Arrays{3, 1536 * kibi},
                                   Arrays{2, 2560 * kibi}};
// Without one, the copies of neighbouring arrays could be merged.
constexpr std::size_t gap = 128 * kibi;
constexpr Microseconds time_a_plan{1500};

}  // namespace

std::vector<Observation> time_sample_pipelines(std::span<std::byte> pinned, Microseconds kernel) {
  std::vector<Observation> observations;
  for (const auto& [inputs, bytes] : sample_arrays) {
    CopyFirstInput workload(inputs, bytes);
    HostArrays arrays;
    while (arrays.size() <= inputs)
      arrays.emplace_back(pinned.subspan(arrays.size() * (bytes + gap), bytes));
    for (const PlanSpec& spec : sample_specs) {
      Executor executor(workload, make_plan(workload.shape(), spec));
      executor.run(arrays);
      const auto run = [&] { return host_time([&] { executor.run(arrays); }); };
      observations.push_back({executor.plan(), kernel, median(sample_briefly(run, time_a_plan))});
    }
  }
  return observations;
}

std::vector<Observation> median_of_passes(const std::vector<std::vector<Observation>>& passes) {
  std::vector<Observation> observations = passes.front();
  for (std::size_t index = 0; index < observations.size(); ++index) {
    std::vector<Microseconds> times(passes.size());
    std::ranges::transform(passes, times.begin(),
                           [&](const auto& pass) { return pass[index].time; });
    observations[index].time = median(times);
  }
  return observations;
}

}  // namespace streamlap
