#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/detail/execute/bound_arrays.hpp"

namespace streamlap {

// Turns single steps of a plan into CUDA calls, on one set of the caller's arrays. Steps of
// different lanes may be issued from different threads.
class StepIssuer {
 public:
  // Without `states`, it has the workload make its own.
  StepIssuer(const Workload& workload, const Plan& plan, const Resources& resources,
             const HostArrays& arrays, const StreamStates* states = nullptr);

  // On the current device, which has to be the step's own.
  void issue(const Step& step);

  [[nodiscard]] BoundArrays& arrays() { return arrays_; }
  // Every array of the shape, the partial ones included.
  [[nodiscard]] const HostArrays& results() const { return arrays_.results(); }

 private:
  [[nodiscard]] std::byte* address(const Range& range) const;
  [[nodiscard]] cudaStream_t stream_of(const Step& step) const;
  void copy(const Step& step) const;
  void move(const Step& step) const;
  void copy_on_host(const Transfer& transfer, Mover mover) const;
  void launch(const Step& step) const;
  void collect(const Step& step);
  void register_arrays(const Step& step);

  const Workload* workload_;
  const Plan* plan_;
  const Resources* resources_;
  BoundArrays arrays_;
  StreamStates own_states_;
  const StreamStates* states_;
  std::vector<Owned<void*, cudaHostUnregister>> registered_;
};

}  // namespace streamlap
