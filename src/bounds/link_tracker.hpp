#pragma once

#include <chrono>
#include <cstddef>
#include <utility>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/calibration/link_rates.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// Keeps a profile's rates current. The host's other work moves PCIe's bandwidth by a tenth within
// seconds, which is more than the model's own error.
class LinkTracker {
 public:
  using Clock = std::chrono::steady_clock;

  explicit LinkTracker(MachineProfile just_calibrated) : profile_(std::move(just_calibrated)) {}

  // Samples PCIe if that is due, so the GPU must be idle. It keeps no device memory.
  const MachineProfile& update(std::size_t device_memory, Clock::time_point now = Clock::now());

 private:
  MachineProfile profile_;
  Clock::time_point due_ = Clock::now() + std::chrono::milliseconds(500);
  std::vector<LinkRound> rounds_;
  PinnedBuffer<std::byte> pinned_;
};

}  // namespace streamlap
