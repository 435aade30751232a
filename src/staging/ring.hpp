#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <map>
#include <mutex>
#include <span>
#include <vector>

#include "streamlap/detail/staging/fills.hpp"
#include "streamlap/detail/staging/slot_signals.hpp"
#include "streamlap/spec.hpp"

// The protocol by which host threads and the GPU pass slots of pinned memory to each other. It
// makes no CUDA call. Slots are numbered for ever, and each goes through four stages:
//
//   filled by the host -> carried by the GPU -> drained by the host -> released
//
// An upload has nothing to drain, and a download nothing to fill. Slots are released in order, and
// one that reuses memory waits for the release of those that had it. So every wait is for something
// that was enqueued earlier, and none is for the thread that enqueues.
namespace streamlap {

// Bytes of a host array that go into a slot, come out of it, or both.
struct Part {
  HostArray host;
  std::size_t offset = 0;  // in the array, without the gaps between rows
  std::size_t bytes = 0;
  std::size_t skew = 0;  // its address in the slot, modulo `array_alignment`
  HostCopy fill = nullptr;
  HostCopy drain = nullptr;
  bool demotes_drained = false;  // the GPU writes faster to lines that no core holds
  // Only for a contiguous array that is one piece, and alone in a slot that a kernel carries.
  bool narrows = false;
  std::byte* staged = nullptr;  // set by `Ring::add`

  [[nodiscard]] std::size_t room() const { return aligned_size(skew + bytes); }
};

// Slots [begin, end).
struct SlotRange {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
};

class Ring {
 public:
  static constexpr std::size_t max_slots = 2048;
  // For each slot, at most.
  static constexpr std::size_t max_pieces = 1024;

  // Both are pinned. `signals` has one more entry than there may be slots at a time.
  Ring(std::span<std::byte> data, std::span<SlotSignals> signals);

  // One thread at a time adds slots, once there is room to describe their pieces.
  [[nodiscard]] bool has_room(std::size_t pieces);
  // Lays the parts out side by side, within the ring's first `window` bytes if they fit there.
  // Threads take them in pieces of about `piece_bytes`. Returns the slot's signals, whose `order`
  // the GPU has to follow.
  SlotSignals& add(std::span<Part> parts, std::size_t piece_bytes, std::size_t window);
  // Adds an empty slot. No later one is filled until the GPU has said that this one is done.
  SlotSignals& add_gate();
  // Lets other threads see what was added.
  void publish();
  // False unless all slots are released. The next one then begins where the memory does, which is
  // the part most likely to be in a cache.
  bool restart();
  [[nodiscard]] std::uint64_t added() const { return added_; }

  // Any thread may call these. The first does one piece of work, if there is one to do.
  bool work();
  [[nodiscard]] bool has_work() const;
  // About how many pieces could be begun now, up to `limit`.
  [[nodiscard]] std::size_t backlog(std::size_t limit) const;
  // For slots that the GPU will never get to. No more of the caller's memory is touched for them
  // once they are released.
  void abandon(SlotRange slots);
  // What a fill or a drain of these slots threw first. It is told once.
  std::exception_ptr take_failure(SlotRange slots);

  [[nodiscard]] std::uint64_t published() const { return published_; }
  [[nodiscard]] std::uint64_t released() const { return released_; }
  [[nodiscard]] bool idle() const { return released_ == published_; }
  // Pinned, and follows `released()`.
  [[nodiscard]] const std::uint64_t& released_signal() const { return signals_.back().filled; }
  [[nodiscard]] std::span<SlotSignals> signals() const { return signals_.first(slot_count_); }
  [[nodiscard]] std::span<std::byte> memory() const { return data_; }

 private:
  struct alignas(64) Slot {
    std::uint64_t position = 0;  // counts all bytes ever laid out
    std::uint64_t fills_before = 0;
    std::uint64_t drains_before = 0;
    std::atomic<std::uint32_t> fills_left = 0;
    std::atomic<std::uint32_t> drains_left = 0;
    std::atomic<bool> abandoned = false;
  };

  struct alignas(64) Piece {
    // A fill waits for this many slots to be released, and a drain for this slot to be carried.
    std::atomic<std::uint64_t> awaited = 0;
    std::uint64_t slot = 0;
    HostCopy copy = nullptr;
    HostArray host;
    std::size_t offset = 0;
    std::span<std::byte> staged;
    bool narrows = false;
    bool demotes = false;
  };

  struct Queue {
    static constexpr std::size_t size = 4 * max_pieces;
    std::vector<Piece> pieces = std::vector<Piece>(size);
    alignas(64) std::uint64_t written = 0;
    alignas(64) std::atomic<std::uint64_t> published = 0;
    alignas(64) std::atomic<std::uint64_t> taken = 0;
  };

  void rewind();
  std::byte* lay_out(std::size_t bytes, std::size_t window);
  std::uint32_t enqueue(Queue& queue, const Part& part, HostCopy how, std::size_t piece_bytes,
                        std::uint64_t awaited) const;
  [[nodiscard]] bool can_begin(const Queue& queue, std::uint64_t piece) const;
  bool take(Queue& queue);
  void copy(const Piece& piece);
  [[nodiscard]] bool is_carried(std::uint64_t slot) const;
  [[nodiscard]] bool is_finished(std::uint64_t number) const;
  bool release();

  std::span<std::byte> data_;
  std::span<SlotSignals> signals_;
  std::size_t slot_count_;
  std::vector<Slot> slots_ = std::vector<Slot>(max_slots);
  // Only the thread that adds slots uses these, so it shares no cache line with those that poll.
  alignas(64) std::uint64_t added_ = 0;
  std::uint64_t seen_released_ = 0;
  std::uint64_t position_ = 0;
  std::uint64_t to_release_ = 0;  // before the memory of the latest slot may be written
  std::uint64_t gate_ = 0;        // the same, for the latest gate
  Queue fills_;
  Queue drains_;
  alignas(64) std::atomic<std::uint64_t> published_ = 0;
  alignas(64) std::atomic<std::uint64_t> released_ = 0;
  alignas(64) std::atomic<bool> has_failures_ = false;
  std::mutex failing_;
  std::map<std::uint64_t, std::exception_ptr> failures_;
};

}  // namespace streamlap
