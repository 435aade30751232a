#include "streamlap/detail/tune/candidates.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <mutex>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/model/pace.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/staging/threads.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

using enum Schedule;

// PCIe 5. A slower link only makes somewhat more chunks the best, and trials find those.
constexpr double usual_gbps = 55;
// The calls and pauses that one more chunk costs.
constexpr double pinned_chunk_us = 6;
constexpr double staged_chunk_us = 20;
// A function's own memory grows with its chunk.
constexpr std::size_t max_chunk_bytes = 256 * mebi;
constexpr std::size_t max_tapered_bytes = gibi;
constexpr std::size_t max_plain_bytes = 64 * mebi;
constexpr std::size_t min_paced_bytes = 4 * mebi;

std::size_t whole_chunks(double chunks) {
  return static_cast<std::size_t>(std::clamp(std::round(chunks), 1.0, double{most_chunks}));
}

// The first and the last chunk overlap nothing, and every chunk costs its calls, its launch and its
// halo again. So the best count is the root of the copies' time over that cost.
std::size_t usual_chunks(const Situation& situation, const Shape& shape, double chunk_us) {
  std::size_t bytes = 0;
  std::size_t halo_bytes = 0;
  for (std::size_t index = 0; const Array& array : shape.arrays) {
    const bool crosses = situation.fixes_chunks || (*situation.places)[index] != Place::device;
    ++index;
    if (!crosses || !is_partitioned(array.role)) continue;
    bytes += host_bytes(shape, array) * (array.role == Role::in_out ? 2 : 1);
    halo_bytes += 2 * array.halo * array.bytes;
  }
  // Rounded, so that the noise in one measurement seldom changes the count.
  const auto launch_us = std::bit_floor(static_cast<std::size_t>(situation.launch_cost.count()));
  const double cost =
      chunk_us + static_cast<double>(launch_us) + transfer_us(halo_bytes, usual_gbps);
  const std::size_t least = bytes / std::max(max_chunk_bytes, 8 * halo_bytes);
  return std::max({whole_chunks(std::sqrt(transfer_us(bytes, usual_gbps) / cost)), least,
                   situation.limits.devices});
}

// The upload's rate from a brief look, and the others in their usual proportion to it.
MachineProfile rough_profile() {
  static std::mutex measuring;
  static std::map<int, double> known;
  const std::scoped_lock lock(measuring);
  double& gbps = known[current_device()];
  if (gbps == 0) {
    const PinnedBuffer<std::byte> host(min_paced_bytes / 2);
    const DeviceBuffer<std::byte> device(host.size());
    const Stream stream("calibration");
    const auto upload = [&] {
      copy_async(device.data(), host.data(), host.size(), cudaMemcpyHostToDevice, stream.get());
    };
    constexpr double copy_us = 2;
    const Microseconds time = median(sample_briefly(
        [&] {
          upload();  // keeps PCIe busy while the timed one is issued
          return event_time(stream.get(), upload);
        },
        {}));
    gbps = transfer_us(host.size(), 1) / std::max(time.count() - copy_us, copy_us);
  }
  return {.h2d_gbps = gbps, .mapped_d2h_gbps = 0.93 * gbps, .paced_total_gbps = 1.45 * gbps};
}

Shape window_of(const Situation& situation) {
  Shape shape = *situation.shape;
  shape.items = situation.items;
  return shape;
}

class Candidates {
 public:
  explicit Candidates(const Situation& situation)
      : situation_(&situation),
        shape_(window_of(situation)),
        memory_(main_memory(shape_, *situation.places) == Memory::pinned ? Memory::pinned
                                                                         : Memory::staged),
        traffic_(traffic_of(shape_)),
        usual_(usual_chunks(situation, shape_,
                            memory_ == Memory::staged || situation.fixes_chunks
                                ? staged_chunk_us
                                : pinned_chunk_us)) {
    alone_ = usual_;
    // Frames overlap each other, unless the caller waits for each.
    if (situation.frames_in_flight > 1 && !situation.fixes_chunks)
      usual_ = std::max({usual_ / 8, traffic_ / max_chunk_bytes, situation.limits.devices});
  }

  std::vector<PlanSpec> list() {
    const bool crosses = std::ranges::any_of(*situation_->places,
                                             [](Place place) { return place != Place::device; });
    if (!crosses) {
      add(depth, usual_);
    } else if (memory_ == Memory::pinned) {
      add_pinned();
    } else {
      add_staged();
    }
    return specs_;
  }

 private:
  void add(Schedule schedule, std::size_t chunks, const PlanSpec& choices = {}) {
    const std::size_t batches = batches_in(shape_, shape_.items);
    chunks = std::clamp<std::size_t>(chunks, 1, batches);
    const std::size_t usual = std::min(usual_, batches);
    const ScheduleRow& row = row_of(schedule);
    if ((situation_->fixes_chunks && (chunks != usual || row.tapers)) ||
        (!situation_->may_enlarge_chunks && (chunks < usual || row.tapers)) ||
        (row.maps && !situation_->may_map) || (row.tapers && traffic_ > max_tapered_bytes) ||
        (row.tapers && chunks < 3)) {
      return;
    }
    PlanSpec spec{schedule};
    // One chunk needs no events.
    if (chunks == 1 && (schedule == engines || schedule == depth)) spec.schedule = serial;
    spec.memory = choices.memory != Memory::pinned ? choices.memory : memory_;
    if (row.maps && spec.memory == Memory::pinned) spec.memory = Memory::mapped;
    // One stream launches, so that kernels never share the launch's own workspace.
    spec.streams = row_of(spec.schedule).streams == StreamUse::by_stage ? engine_streams : 1;
    spec.chunks = chunks;
    spec.replay = choices.replay;
    spec.download_gbps = choices.download_gbps;
    if (std::ranges::find(specs_, spec) == specs_.end()) specs_.push_back(spec);
  }

  void add_other_sizes(Schedule schedule) {
    add(schedule, (usual_ + 2) / 3);
    // More chunks can hide no more than the copies.
    if (situation_->launch_cost.count() < transfer_us(traffic_, usual_gbps) || usual_ < alone_)
      add(schedule, std::max(2 * usual_, alone_));
    if (usual_ <= 4) add(schedule, 1);
  }

  void add_pinned() {
    add(engines, usual_);
    add(zero_copy, situation_->limits.devices);
    add(taper, std::clamp<std::size_t>(usual_ / 3, std::min<std::size_t>(usual_, 4), 16));
    if (bytes_up(shape_) != 0 && bytes_down(shape_) != 0 && traffic_ >= min_paced_bytes) {
      const double pace = matching_pace(
          shape_, situation_->profile != nullptr ? *situation_->profile : rough_profile());
      for (const Schedule schedule : {paced, movers}) {
        add(schedule, situation_->fixes_chunks ? usual_ : std::max<std::size_t>(2, usual_ * 3 / 4),
            {.download_gbps = pace});
      }
    }
    add_other_sizes(engines);
    if (shape_.replayable && !capabilities().reads_pageable_memory) {
      add(zero_copy, 1, {.replay = true});
      add(graph, usual_);
    }
  }

  void add_staged() {
    // The driver's own staging wins where cores are scarce or asleep, but it makes the host wait.
    const bool may_block = situation_->frames_in_flight == 1 && situation_->limits.devices == 1;
    if (may_block && traffic_ < worth_waking_threads) add(depth, 1, {.memory = Memory::pageable});
    add(engines, usual_);
    // Three slots or more have to fit into the ring, for the host and the kernel to overlap.
    const std::size_t on_slots =
        (4 * traffic_ / ring_bytes_within(situation_->limits.pinned_memory)) + 1;
    const std::size_t least =
        situation_->frames_in_flight > 1 ? 1 : std::min<std::size_t>(4, 2 * usual_);
    add(zero_copy, std::max(on_slots, least));
    add(pieces, usual_);
    add_other_sizes(engines);
    add(pieces, (usual_ + 2) / 3);
    if (may_block && traffic_ <= max_plain_bytes) add(depth, 1, {.memory = Memory::pageable});
    if (situation_->may_register) add(engines, usual_, {.memory = Memory::registered});
  }

  const Situation* situation_;
  Shape shape_;
  Memory memory_;
  std::size_t traffic_;
  std::size_t usual_;
  std::size_t alone_ = 0;
  std::vector<PlanSpec> specs_;
};

}  // namespace

Memory main_memory(const Shape& shape, const Places& places) {
  constexpr std::size_t always_small = 128 * kibi;
  constexpr std::size_t never_small = 8 * mebi;
  constexpr std::size_t negligible_share = 256;
  std::size_t pageable = 0;
  std::size_t other = 0;
  for (std::size_t index = 0; const Array& array : shape.arrays) {
    const Place place = places[index++];
    if (array.role != Role::partial && array.role != Role::packed)
      (place == Place::pageable ? pageable : other) += host_bytes(shape, array);
  }
  const std::size_t small =
      other == 0 ? 0 : std::clamp(other / negligible_share, always_small, never_small);
  return pageable > small ? Memory::pageable : Memory::pinned;
}

std::vector<PlanSpec> candidate_specs(const Situation& situation) {
  return Candidates(situation).list();
}

PlanSpec with_limits(PlanSpec spec, const PlanSpec& limits) {
  spec.devices = limits.devices;
  spec.device_memory = limits.device_memory;
  spec.pinned_memory = limits.pinned_memory;
  return spec;
}

PlanSpec scaled(PlanSpec spec, double ratio) {
  const ScheduleRow& row = row_of(spec.schedule);
  // Slots of the staging ring must not grow.
  const bool keeps_size = row.maps && spec.memory == Memory::staged;
  const double factor = keeps_size ? ratio : std::sqrt(ratio);
  if (spec.chunks > 1 || keeps_size)
    spec.chunks = whole_chunks(static_cast<double>(spec.chunks) * factor);
  return spec;
}

}  // namespace streamlap
