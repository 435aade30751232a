#pragma once

#include <cstddef>
#include <cstdint>

#include "streamlap/verified_workload.hpp"

namespace streamlap::bench {

struct SumSettings {
  std::size_t size = 0;
  std::uint32_t rounds = 0;
  bool thrust = false;
  // Unused elements before the arrays, which take them off their alignment.
  std::size_t offset = 0;
  // As a library's kernel may be: it takes only device memory.
  bool opaque = false;
};

class VectorSum : public VerifiedWorkload {
 public:
  explicit VectorSum(const SumSettings& settings) : settings_(settings) {}

  [[nodiscard]] Shape shape() const override;
  void launch(const Chunk& chunk, cudaStream_t stream) const override;
  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;

 private:
  SumSettings settings_;
};

}  // namespace streamlap::bench
