#pragma once

#include <cstdint>

#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap::testing {

// A workload with an array of each role that the suite's own leave out. It adds its own and the
// neighbours' inputs and a table's entry to each value in place, and sums the values.
class EveryRole : public VerifiedWorkload {
 public:
  static constexpr std::size_t table_size = 7;

  explicit EveryRole(std::size_t items) : items_(items) {}

  [[nodiscard]] Shape shape() const override;
  void launch(const Chunk& chunk, cudaStream_t stream) const override;
  void finish(const HostArrays& results) override;
  void fill(const HostArrays& inputs) const override;
  void verify(const HostArrays& inputs, const HostArrays& results) const override;

  [[nodiscard]] std::uint32_t sum() const { return sum_; }

 private:
  std::size_t items_;
  std::uint32_t sum_ = 0;
};

// A workload with its arrays, in pinned and in pageable memory.
struct Data {
  explicit Data(std::unique_ptr<VerifiedWorkload> workload)
      : pinned(Problem::bytes_for(workload->shape())), problem(std::move(workload), pinned) {}
  explicit Data(std::size_t items = 5000) : Data(std::make_unique<EveryRole>(items)) {}

  PinnedBuffer<std::byte> pinned;
  Problem problem;
};

}  // namespace streamlap::testing
