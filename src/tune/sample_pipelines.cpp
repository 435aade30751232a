#include "streamlap/detail/tune/sample_pipelines.hpp"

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

constexpr std::array sample_specs{PlanSpec{},
                                  PlanSpec{Schedule::depth, Memory::pinned, 3, 3},
                                  PlanSpec{Schedule::depth, Memory::pinned, 6, 12},
                                  PlanSpec{Schedule::depth, Memory::pinned, 6, 40},
                                  PlanSpec{Schedule::breadth, Memory::pinned, 6, 24},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 5},
                                  PlanSpec{Schedule::engines, Memory::pinned, 3, 24},
                                  PlanSpec{Schedule::graph, Memory::pinned, 3, 12}};

}  // namespace

std::vector<Observation> time_sample_pipelines(std::span<std::byte> pinned, Microseconds kernel) {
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
      observations.push_back({executor.plan(), kernel,
                              typical([&] { return host_time([&] { executor.run(arrays); }); })});
    }
  }
  return observations;
}

}  // namespace streamlap
