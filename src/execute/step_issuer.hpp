#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/detail/staging/staged_work.hpp"

namespace streamlap {

// A launch's place among those of other runs. Its slot's signals cross PCIe outside its turn.
struct LaunchTurn {
  const Event* begins_after = nullptr;
  const Event* end = nullptr;
};

// Turns single steps of a plan into CUDA calls.
class StepIssuer {
 public:
  explicit StepIssuer(const Resources& resources) : resources_(&resources) {}

  // Begins a run. The arrays have to match the plan, which has to outlive the run, as the launch
  // has. `found` says where they are.
  void bind(const Plan& plan, const HostArrays& arrays, const Places& found,
            const ChunkLaunch& launch);
  // What the run needs of a device's staging rings.
  [[nodiscard]] StagedWork::Needs staging_needs() const;

  // In the step's own context. `staged` is that device's, if the run needs one.
  void issue(const Step& step, StagedWork* staged = nullptr, LaunchTurn turn = {});
  // After a failure.
  void unregister() { registered_.clear(); }

  // Every array of the shape, the partial ones included. A packed one is as long as what has been
  // produced.
  [[nodiscard]] const HostArrays& results() const { return arrays_; }

 private:
  [[nodiscard]] std::byte* address(const Range& range) const;
  [[nodiscard]] HostArray view(const Range& range) const;
  [[nodiscard]] cudaStream_t stream_of(const Step& step) const;
  [[nodiscard]] bool is_mapped(std::size_t array) const;
  [[nodiscard]] bool is_on_a_slot(const Step& compute, std::size_t array) const;
  [[nodiscard]] bool stages(std::size_t array) const;
  void transfer(const Step& step, StagedWork* staged);
  void describe_chunk(const Step& step);
  void launch(const Step& step, StagedWork* staged, LaunchTurn turn);
  void collect(const Step& step);
  void register_arrays(const Step& step);

  const Resources* resources_;
  const Plan* plan_ = nullptr;
  const ChunkLaunch* launch_ = nullptr;
  HostArrays arrays_;
  Places found_;
  std::vector<Owned<void*, cudaHostUnregister>> registered_;
  // Kept from step to step, so that a small run allocates nothing.
  Chunk chunk_;
  std::vector<StagedCopy> staged_copies_;
  std::vector<Part> parts_;
};

}  // namespace streamlap
