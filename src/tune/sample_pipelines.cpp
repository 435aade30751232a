#include "streamlap/detail/tune/sample_pipelines.hpp"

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

// With one input and with three, the cost of a copy can be told from the cost of a launch.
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
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 5},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 24},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 72},
                                  PlanSpec{Schedule::graph, Memory::pinned, 3, 12},
                                  PlanSpec{Schedule::movers, Memory::pinned, 3, 24},
                                  PlanSpec{}};

// The host's speed wavers over tenths of a second, so each plan is timed at several moments.
constexpr int passes = 3;
constexpr Microseconds time_a_pass{2000};

std::vector<Observation> time_each_once(std::span<std::byte> pinned, Microseconds kernel) {
  std::vector<Observation> observations;
  for (const auto& [inputs, bytes] :
       {std::pair<std::size_t, std::size_t>{1, 768 * kibi}, {3, 1536 * kibi}}) {
    CopyFirstInput workload(inputs, bytes);
    HostArrays arrays;
    // Apart, or the copies of neighbouring arrays could be merged.
    while (arrays.size() <= inputs)
      arrays.emplace_back(pinned.subspan(arrays.size() * 2 * mebi, bytes));
    for (const PlanSpec& spec : sample_specs) {
      Executor executor(workload, make_plan(workload.shape(), spec));
      executor.run(arrays);
      const auto run = [&] { return host_time([&] { executor.run(arrays); }); };
      observations.push_back({executor.plan(), kernel, median(sample_briefly(run, time_a_pass))});
    }
  }
  return observations;
}

}  // namespace

std::vector<Observation> time_sample_pipelines(std::span<std::byte> pinned, Microseconds kernel) {
  std::array<std::vector<Observation>, passes> timed;
  for (auto& pass : timed) pass = time_each_once(pinned, kernel);
  std::vector<Observation> observations = timed.front();
  for (std::size_t index = 0; index < observations.size(); ++index) {
    std::vector<Microseconds> times(passes);
    std::ranges::transform(timed, times.begin(),
                           [&](const auto& pass) { return pass[index].time; });
    observations[index].time = median(times);
  }
  return observations;
}

}  // namespace streamlap
