#pragma once

#include <cstddef>

#include "streamlap/verified_workload.hpp"

namespace streamlap::bench {

struct FdtdSettings {
  std::size_t cells = 1;
  std::size_t steps = 1;
  bool many_steps_a_launch = false;
};

// An item is a time step, and its output is that step's Ez. The fields are a carried array, so
// chunks compute strictly in order and only their downloads overlap.
class Fdtd : public VerifiedWorkload {
 public:
  explicit Fdtd(const FdtdSettings& settings) : settings_(settings) {}

  [[nodiscard]] Shape shape() const override;
  void launch(const Chunk& chunk, cudaStream_t stream) const override;
  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;

 private:
  // The source's table follows the fields, so that one copy brings both.
  [[nodiscard]] std::size_t field_values() const { return 2 * settings_.cells; }

  FdtdSettings settings_;
};

}  // namespace streamlap::bench
