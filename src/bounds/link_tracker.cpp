#include "streamlap/detail/bounds/link_tracker.hpp"

#include <algorithm>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {
namespace {

// Sampling takes about 3% of a run, at any PCIe speed.
constexpr int rest_over_work = 30;
// Fewer rounds are noisier than an old calibration, and more follow changes too slowly.
constexpr std::size_t min_rounds = 3;
constexpr std::size_t rounds_kept = 8;

}  // namespace

const MachineProfile& LinkTracker::update(std::size_t device_memory, Clock::time_point now) {
  if (now < due_) return profile_;
  const NvtxRange range("calibration");
  const std::size_t allowed = link_buffer_bytes(device_memory);
  if (pinned_.size() == 0) pinned_ = PinnedBuffer<std::byte>(allowed);
  const DeviceBuffer<std::byte> device = allocate_arena(std::min(allowed, pinned_.size()));

  const Clock::time_point start = Clock::now();
  rounds_.push_back(sample_link({pinned_.data(), device.size()}, device, profile_.d2h_gbps));
  due_ = now + (rest_over_work * (Clock::now() - start));
  if (rounds_.size() > rounds_kept) rounds_.erase(rounds_.begin());
  if (rounds_.size() >= min_rounds) set_link_rates(profile_, rounds_);
  return profile_;
}

}  // namespace streamlap
