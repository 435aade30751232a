#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

// Turns single steps of a plan into CUDA calls, on one set of the caller's arrays.
class StepIssuer {
 public:
  StepIssuer(const Workload& workload, const Plan& plan, const Resources& resources,
             const HostArrays& arrays);

  // On the current device, which has to be the step's own.
  void issue(const Step& step);

  // Every array of the shape, the partial ones included.
  [[nodiscard]] const HostArrays& results() const { return arrays_; }

 private:
  [[nodiscard]] std::byte* address(const Range& range) const;
  [[nodiscard]] cudaStream_t stream_of(const Step& step) const;
  void copy(const Step& step, cudaMemcpyKind direction) const;

  void launch(const Step& step) const;

  const Workload* workload_;
  const Plan* plan_;
  const Resources* resources_;
  HostArrays arrays_;
  std::vector<Owned<void*, cudaHostUnregister>> registered_;
};

}  // namespace streamlap
