#pragma once

#include <cstddef>
#include <functional>

#include "streamlap/detail/execute/step_issuer.hpp"
#include "streamlap/detail/timing/gate.hpp"

namespace streamlap {

// A plan on pinned arrays whose steps the caller issues itself, to time some of them alone.
class StepwiseRun {
 public:
  StepwiseRun(const Workload& workload, Plan plan, HostArrays arrays);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] const HostArrays& results() const { return issuer_.results(); }

  // Forgets what packed arrays have got so far.
  void rewind();
  void issue(const Step& step) { issuer_.issue(step); }
  void issue_all(StepKind kind);

 private:
  Plan plan_;
  HostArrays arrays_;
  ChunkLaunch launch_;
  Resources resources_{std::vector<int>()};
  StepIssuer issuer_{resources_};
};

using StreamTimer = std::function<Microseconds(cudaStream_t, const Enqueue&)>;

// The workload's kernels on data that is already on the current device: in one piece, or summed
// over pieces that fit `device_memory`. Nothing is downloaded, so the arrays stay as they are.
Microseconds resident_kernel_time(const Workload& workload, const HostArrays& arrays,
                                  std::size_t device_memory, const StreamTimer& timer);

}  // namespace streamlap
