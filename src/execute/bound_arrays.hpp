#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"

namespace streamlap {

// Copies between two arrays of one length in host memory, whatever their pitches.
void copy_rows(const HostArray& to, const HostArray& from);

// `Place::device` for the arrays that are on the current device, and `usual` for the rest.
Places places_on_device(const Shape& shape, const HostArrays& arrays);

// The caller's arrays as a plan addresses them: with the partial arrays among them, and with
// pinned copies in place of the mirrored ones.
class BoundArrays {
 public:
  // Throws `std::invalid_argument`, naming the array, if the plan cannot serve one where it is.
  BoundArrays(const Plan& plan, const Resources& resources, const HostArrays& arrays);

  // Whether these are the same arrays, and not new ones at the old addresses.
  [[nodiscard]] bool are(const HostArrays& arrays) const;

  // Before a run's first step, and when its last is complete.
  void begin_run();
  void end_run() const;

  [[nodiscard]] const HostArray& operator[](std::size_t array) const { return addressed_[array]; }
  [[nodiscard]] bool on_device(std::size_t array) const { return on_device_[array]; }

  // Where the next `bytes` of a packed array go.
  std::byte* append(std::size_t array, std::size_t bytes);

  // Every array of the shape. A packed one is as long as what has been produced.
  [[nodiscard]] const HostArrays& results() const { return results_; }

 private:
  const Plan* plan_;
  HostArrays given_;
  HostArrays addressed_;
  HostArrays results_;
  std::vector<bool> on_device_;
  // Of the arrays that kernels or a graph address, which have to stay pinned.
  std::vector<std::pair<const void*, unsigned long long>> allocations_;
};

}  // namespace streamlap
