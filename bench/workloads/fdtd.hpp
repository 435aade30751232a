#pragma once

#include <cstddef>

#include "streamlap/verified_workload.hpp"

namespace streamlap::bench {

struct FdtdSettings {
  std::size_t cells = 1;
  std::size_t steps = 1;
  bool many_steps_a_launch = false;
};

// An item is a time step, and its output is that step's Ez. The fields are carried, so chunks
// compute strictly in order and only their downloads overlap.
class Fdtd : public DefinedWorkload {
 public:
  explicit Fdtd(const FdtdSettings& settings);

  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;

 private:
  FdtdSettings settings_;
};

}  // namespace streamlap::bench
