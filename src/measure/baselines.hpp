#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <optional>

#include "streamlap/detail/bounds/bound.hpp"
#include "streamlap/detail/verify/problem.hpp"

namespace streamlap {

// What a problem's pipelines are judged against. The first case that asks for one measures it, and
// the others share it.
class Baselines {
 public:
  // The workload's kernels on resident data, between gated events.
  Microseconds kernel_alone(Problem& problem, std::size_t device_memory);

  // The same in several chunks on as many streams, where kernels that do not fill the chip, or that
  // wait for the host, run beside each other. Empty if the problem does not fit `device_memory`.
  std::optional<Microseconds> concurrent_kernels(Problem& problem, std::size_t device_memory);

  // One stream and one chunk. Mapped memory is pinned memory, and its serial case copies it.
  Microseconds serial(Problem& problem, Memory memory, std::size_t device_memory,
                      std::size_t pinned_memory);

  [[nodiscard]] const std::shared_ptr<Bound::Readings>& bound() const { return bound_; }

 private:
  std::optional<Microseconds> kernel_alone_;
  std::optional<Microseconds> concurrent_kernels_;
  std::map<Memory, Microseconds> serial_;
  std::shared_ptr<Bound::Readings> bound_ = std::make_shared<Bound::Readings>();
};

}  // namespace streamlap
