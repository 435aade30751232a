#include "streamlap/detail/staging/staged_work.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/staging/carrier_kernel.hpp"
#include "streamlap/detail/staging/narrowing.hpp"
#include "streamlap/detail/staging/rearrange_kernel.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;

// Less than this is copied sooner than another thread hears of it.
constexpr std::size_t min_piece = 32 * kibi;
constexpr std::size_t max_parts_per_slot = 64;
// In a shorter transfer, the kernel's look at each slot's lanes would show.
constexpr std::size_t min_narrowed = mebi;
constexpr auto probe_every = 40us;
// The GPU is the limit if there has been nothing to copy for this long.
constexpr auto sleep_after = 1ms;

// What suits a transfer of a given size, on an H100 or an H200 with 16 Sapphire Rapids cores. The
// first and the last slot overlap nothing, and each slot costs its carrier a pause. To measure a
// change, run `streamlap-bench --benchmark_filter=link/.*/staged --sweep full`.
struct Sizes {
  std::size_t below;
  std::size_t piece;  // what one thread copies at a time
  std::size_t kernel_slot;
  std::size_t engine_slot;
  HostCopy fill;
};
constexpr std::array size_table{Sizes{1 * mebi, 32 * kibi, 32 * kibi, 512 * kibi, fill_streaming},
                                Sizes{3 * mebi, 32 * kibi, 64 * kibi, 512 * kibi, fill_streaming},
                                Sizes{8 * mebi, 32 * kibi, 64 * kibi, 1 * mebi, fill_demoted},
                                Sizes{24 * mebi, 64 * kibi, 128 * kibi, 2 * mebi, fill_demoted},
                                Sizes{128 * mebi, 128 * kibi, 128 * kibi, 4 * mebi, fill_demoted},
                                Sizes{SIZE_MAX, 128 * kibi, 256 * kibi, 4 * mebi, fill_demoted}};

const Sizes& sizes_for(std::size_t bytes) {
  return *std::ranges::find_if(size_table, [&](const Sizes& row) { return bytes < row.below; });
}

// A part lies in its slot as it does on the device, so that wide loads and stores line up.
std::size_t skew_at(const std::byte* device) {
  return reinterpret_cast<std::uintptr_t>(device) % array_alignment;
}

// Nsight Compute runs a kernel several times, and the host fills each slot once.
bool kernels_are_replayed() {
  static const bool replayed = std::getenv("NV_COMPUTE_PROFILER_PERFWORKS_DIR") != nullptr;
  return replayed;
}

}  // namespace

StagedWork::StagedWork(const Needs& needs, Probe probe)
    : probe_(std::move(probe)),
      window_(ring_bytes_within(needs.pinned_memory)),
      piece_limit_(needs.piece_bytes == 0 ? SIZE_MAX : aligned_size(needs.piece_bytes)),
      threads_(std::max(needs.uploads, needs.downloads) / min_piece) {
  std::array<PinnedRing*, 2> rings{};
  const std::size_t count = (needs.uploads != 0 ? 1 : 0) + (needs.downloads != 0 ? 1 : 0);
  pool_->claim(std::span(rings).first(count), window_);
  channel_of(Direction::up).bytes = needs.uploads;
  channel_of(Direction::down).bytes = needs.downloads;
  for (std::size_t ring = 0; Channel& channel : channels_) {
    if (channel.bytes == 0) continue;
    channel.pinned = rings.at(ring++);
    channel.slots = {channel.ring().added(), channel.ring().added()};
    channel.had_slots = !channel.ring().restart();
    window_ = std::min(window_, channel.ring().memory().size());
  }
}

void StagedWork::close() noexcept {
  if (std::exchange(closed_, true)) return;
  for (const Channel& channel : channels_) {
    if (channel.pinned == nullptr) continue;
    channel.ring().publish();
    pool_->unclaim(*channel.pinned);
  }
}

SlotSignals& StagedWork::add(Channel& channel, std::span<Part> parts, std::size_t piece_bytes) {
  std::size_t pieces = 0;
  for (const Part& part : parts) pieces += (part.bytes / piece_bytes) + 2;
  Ring& ring = channel.ring();
  if (!ring.has_room(pieces)) help_until([&] { return ring.has_room(pieces); });
  SlotSignals& signals = parts.empty() ? ring.add_gate() : ring.add(parts, piece_bytes, window_);
  channel.slots.end = ring.added();
  return signals;
}

// Threads that have gone to sleep since the first call are woken by those that find work.
void StagedWork::publish(Channel& channel) {
  channel.ring().publish();
  pool_->wake(std::exchange(called_threads_, true) ? 1 : threads_);
}

void StagedWork::follow(cudaStream_t stream) {
  for (Channel& channel : channels_) {
    if (channel.pinned == nullptr) continue;
    called_threads_ = true;
    SlotSignals& gate = add(channel, {}, 1);
    publish(channel);
    enqueue_store(gate.done, gate.order.done_value, stream);
  }
}

void StagedWork::enqueue_ready(Channel& channel, const SlotSignals& signals, cudaStream_t stream) {
  const SlotOrder& order = signals.order;
  const auto is_ready = [&] {
    return std::atomic_ref(*const_cast<std::uint64_t*>(order.ready)) >= order.ready_value;
  };
  publish(channel);
  while (threads_ <= 1 && !is_ready() && channel.ring().work()) {
  }
  if (!is_ready()) enqueue_wait_for(*order.ready, order.ready_value, stream);
}

Part StagedWork::part_of(Direction direction, const HostArray& host, std::size_t done,
                         std::size_t max_bytes, std::size_t skew) const {
  const bool up = direction == Direction::up;
  return {.host = host,
          .offset = done,
          .bytes = std::min(host.bytes() - done, max_bytes - skew),
          .skew = skew,
          .fill = up ? sizes_for(channels_.front().bytes).fill : nullptr,
          .drain = up ? nullptr : drain_streaming,
          // Beside uploads, the threads have no time for it.
          .demotes_drained = channels_.front().bytes == 0};
}

void StagedWork::carry(Direction direction, std::span<const StagedCopy> copies, Carrier carrier,
                       cudaStream_t stream) {
  std::vector<StagedCopy> rest;
  if (std::ranges::any_of(copies,
                          [](const StagedCopy& copy) { return copy.host.layout() != nullptr; })) {
    for (const auto& [host, device] : copies) {
      const std::optional<Rearranged> view = rearranged(host, direction == Direction::up);
      if (!view || reinterpret_cast<std::uintptr_t>(device) % host.layout()->slot_bytes != 0) {
        rest.push_back({host, device});
        continue;
      }
      carry_rearranged(direction, *view, device + view->bytes.offset, stream);
      const std::size_t end = view->bytes.offset + view->bytes.count;
      rest.push_back({host.first(view->bytes.offset), device});
      rest.push_back({host.part(end, host.bytes() - end), device + end});
    }
    copies = rest;
  }
  // Behind the slots of others, a kernel might hold multiprocessors that they need.
  if (carrier == Carrier::kernel && !channel_of(direction).had_slots && !kernels_are_replayed())
    return carry_by_kernel(direction, copies, stream);
  carry_by_engines(direction, copies, stream);
}

void StagedWork::carry_by_engines(Direction direction, std::span<const StagedCopy> copies,
                                  cudaStream_t stream) {
  Channel& channel = channel_of(direction);
  const std::size_t slot_bytes = std::min(sizes_for(channel.bytes).engine_slot, window_ / 4);
  std::array<Part, max_parts_per_slot> parts;
  std::array<std::byte*, max_parts_per_slot> on_device{};
  std::size_t count = 0;
  std::size_t room = slot_bytes;
  const auto send = [&] {
    SlotSignals& signals = add(channel, {parts.data(), count}, sizes_for(channel.bytes).piece);
    enqueue_ready(channel, signals, stream);
    for (std::size_t index = 0; index < count; ++index) {
      const bool up = direction == Direction::up;
      copy_async(up ? on_device.at(index) : parts.at(index).staged,
                 up ? parts.at(index).staged : on_device.at(index), parts.at(index).bytes,
                 cudaMemcpyDefault, stream);
    }
    enqueue_store(signals.done, signals.order.done_value, stream);
    count = 0;
    room = slot_bytes;
  };
  for (const StagedCopy& copy : copies) {
    for (std::size_t done = 0; done < copy.host.bytes();) {
      on_device.at(count) = copy.device + done;
      const Part& part = parts.at(count++) =
          part_of(direction, copy.host, done, room, skew_at(copy.device + done));
      done += part.bytes;
      room -= part.room();
      if (room == 0 || count == parts.size()) send();
    }
  }
  if (count != 0) send();
}

void StagedWork::carry_rearranged(Direction direction, const Rearranged& view, std::byte* device,
                                  cudaStream_t stream) {
  Channel& channel = channel_of(direction);
  const std::size_t slot_bytes = std::min(sizes_for(channel.bytes).engine_slot, window_ / 4);
  const ViewLayout& layout = *view.host.layout();
  Rearrangement slot{.device = device,
                     .slot_bytes = layout.slot_bytes,
                     .slot_type = layout.slot_type,
                     .device_type = view.device_type,
                     .upload = direction == Direction::up};
  for (const ViewLayout::Step& axis : layout.axes) {
    slot.axes[slot.rank++] = {axis.length, axis.device};
    if (axis.device < 0)
      slot.first_place -= axis.device * static_cast<std::ptrdiff_t>(axis.length - 1);
  }
  for (std::size_t done = 0; done < view.host.bytes(); done += slot_bytes) {
    Part part = part_of(direction, view.host, done, slot_bytes, 0);
    SlotSignals& signals = add(channel, {&part, 1}, sizes_for(channel.bytes).piece);
    enqueue_ready(channel, signals, stream);
    slot.staged = part.staged;
    slot.first = done / layout.slot_bytes;
    slot.count = part.bytes / layout.slot_bytes;
    rearrange(slot, stream);
    enqueue_store(signals.done, signals.order.done_value, stream);
  }
}

void StagedWork::carry_by_kernel(Direction direction, std::span<const StagedCopy> copies,
                                 cudaStream_t stream) {
  // Threads can fill these while the rest are described.
  constexpr unsigned first_published = 64;
  constexpr unsigned counters_per_ring = carrier_counters / StagingPool::max_rings;
  Channel& channel = channel_of(direction);
  const std::span<SlotSignals> all = channel.ring().signals();
  const std::size_t slot_bytes =
      std::min({sizes_for(channel.bytes).kernel_slot, piece_limit_, window_ / 4});
  CarriedSlots slots{.signals = all.data(),
                     .capacity = static_cast<unsigned>(all.size()),
                     .upload = direction == Direction::up};
  const auto launch = [&] {
    slots.first = (channel.slots.end - slots.count) % all.size();
    slots.counter = (channel.pinned->number * counters_per_ring) +
                    (channel.pinned->launches++ % counters_per_ring);
    publish(channel);
    streamlap::carry_by_kernel(slots, stream);
    slots.count = 0;
  };
  for (const StagedCopy& copy : copies) {
    for (std::size_t done = 0; done < copy.host.bytes();) {
      Part part = part_of(direction, copy.host, done, slot_bytes, skew_at(copy.device + done));
      part.narrows = slots.upload && channel.bytes >= min_narrowed && part.skew == 0 &&
                     part.bytes % narrowing_unit == 0 && copy.host.is_contiguous();
      SlotOrder& order = add(channel, {&part, 1}, slot_bytes).order;
      order.to = slots.upload ? copy.device + done : part.staged;
      order.from = slots.upload ? part.staged : copy.device + done;
      order.bytes = part.bytes;
      order.narrows = part.narrows;
      done += part.bytes;
      // The next ones can then be described while these are carried.
      if (++slots.count == all.size() / 2) launch();
      if (slots.count == first_published) publish(channel);
    }
  }
  if (slots.count != 0) launch();
}

void StagedWork::launch_on_slot(std::span<Part> parts, cudaStream_t stream,
                                const std::function<void()>& launch) {
  Channel& channel = channel_of(Direction::down);
  std::size_t bytes = 0;
  for (const Part& part : parts) bytes += part.room();
  if (bytes > channel.ring().memory().size()) {
    throw Unsupported(fmt::format("a chunk needs {} of pinned memory, and the ring has {}",
                                  format_bytes(bytes),
                                  format_bytes(channel.ring().memory().size())));
  }
  // Few such slots fit into a ring, so each needs pieces enough for all threads.
  SlotSignals& signals = add(channel, parts, sizes_for(bytes).piece);
  enqueue_ready(channel, signals, stream);
  launch();
  enqueue_store(signals.done, signals.order.done_value, stream);
}

bool StagedWork::done() const {
  return std::ranges::all_of(channels_, [](const Channel& channel) {
    return channel.pinned == nullptr || channel.ring().released() >= channel.slots.end;
  });
}

void StagedWork::precede(cudaStream_t stream) const {
  const Channel& channel = channels_.back();
  if (channel.pinned != nullptr && channel.ring().released() < channel.slots.end)
    enqueue_wait_for(channel.ring().released_signal(), channel.slots.end, stream);
}

void StagedWork::help_until(const std::function<bool()>& ready) {
  auto worked = std::chrono::steady_clock::now();
  for (auto probed = worked; !ready();) {
    const bool found = std::ranges::any_of(channels_, [](const Channel& channel) {
      return channel.pinned != nullptr && channel.ring().work();
    });
    const auto now = std::chrono::steady_clock::now();
    if (found) {
      worked = probed = now;
    } else if (now - probed > probe_every) {
      probe_();
      if (now - worked > sleep_after) std::this_thread::sleep_for(probe_every);
      probed = now;
    } else {
      relax_cpu();
    }
  }
}

void StagedWork::wait() {
  help_until([this] { return done(); });
  for (const Channel& channel : channels_) {
    if (channel.pinned == nullptr) continue;
    if (const auto failure = channel.ring().take_failure(channel.slots))
      std::rethrow_exception(failure);
  }
}

void StagedWork::abandon() noexcept {
  close();
  for (const Channel& channel : channels_) {
    if (channel.pinned != nullptr) channel.ring().abandon(channel.slots);
  }
  while (!done()) {
    try {
      wait();
    } catch (const CudaError&) {
      // The context is lost, and with it the slots of others that these come after.
      for (const Channel& channel : channels_) {
        if (channel.pinned != nullptr) channel.ring().abandon({0, channel.slots.end});
      }
      probe_ = [] {};
    } catch (...) {  // NOLINT(*-empty-catch): the first failure is the one that is reported
    }
  }
}

}  // namespace streamlap
