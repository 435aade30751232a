#include "streamlap/detail/staging/ring.hpp"

#include <algorithm>
#include <memory>

#include "streamlap/detail/staging/narrowing.hpp"

namespace streamlap {
namespace {

std::uint64_t read_signal(std::uint64_t& signal) {
  return std::atomic_ref(signal).load(std::memory_order_acquire);
}

// Signals only grow, however late a thread is with an older value.
void raise_signal(std::uint64_t& signal, std::uint64_t value) {
  const std::atomic_ref shared(signal);
  for (std::uint64_t held = shared.load(); held < value;) {
    if (shared.compare_exchange_weak(held, value)) return;
  }
}

// Other cores, or the GPU, had these lines last. Fetching them one by one would hold up the launch.
void prefetch_to_write(const void* line) {
#ifdef __x86_64__
  asm("prefetchw %0" : : "m"(*static_cast<const char*>(line)));
#else
  __builtin_prefetch(line, 1);
#endif
}
constexpr std::size_t prefetch_distance = 8;

}  // namespace

Ring::Ring(std::span<std::byte> data, std::span<SlotSignals> signals)
    : data_(data), signals_(signals), slot_count_(std::min(max_slots, signals.size() - 1)) {
  std::ranges::uninitialized_value_construct(signals);
}

bool Ring::has_room(std::size_t pieces) {
  const auto fits = [&] {
    const Slot& oldest = slots_[seen_released_ % max_slots];
    return seen_released_ == added_ ||
           (added_ - seen_released_ < slot_count_ &&
            fills_.written + pieces - oldest.fills_before <= Queue::size &&
            drains_.written + pieces - oldest.drains_before <= Queue::size);
  };
  if (fits()) return true;
  seen_released_ = released_;
  return fits();
}

bool Ring::restart() {
  seen_released_ = released_;
  if (seen_released_ != added_) return false;
  rewind();
  return true;
}

void Ring::rewind() { position_ += (data_.size() - (position_ % data_.size())) % data_.size(); }

std::byte* Ring::lay_out(std::size_t bytes, std::size_t window) {
  if ((position_ % data_.size()) + bytes > std::min(window, data_.size())) rewind();
  std::byte* const first = data_.data() + (position_ % data_.size());
  slots_[added_ % max_slots].position = position_;
  position_ += bytes;
  to_release_ = std::max(to_release_, seen_released_);
  while (to_release_ < added_ &&
         slots_[to_release_ % max_slots].position + data_.size() < position_) {
    ++to_release_;
  }
  return first;
}

SlotSignals& Ring::add(std::span<Part> parts, std::size_t piece_bytes, std::size_t window) {
  std::size_t bytes = 0;
  for (const Part& part : parts) bytes += part.room();
  std::byte* next = lay_out(bytes, window);

  const std::uint64_t number = added_;
  prefetch_to_write(&slots_[(number + prefetch_distance) % max_slots]);
  prefetch_to_write(&signals_[(number + prefetch_distance) % slot_count_]);
  Slot& slot = slots_[number % max_slots];
  slot.fills_before = fills_.written;
  slot.drains_before = drains_.written;
  std::uint32_t fills = 0;
  std::uint32_t drains = 0;
  for (Part& part : parts) {
    part.staged = next + part.skew;
    next += part.room();
    fills += enqueue(fills_, part, part.fill, piece_bytes, std::max(to_release_, gate_));
    drains += enqueue(drains_, part, part.drain, piece_bytes, number);
  }
  slot.fills_left.store(fills, std::memory_order_relaxed);
  slot.drains_left.store(drains, std::memory_order_relaxed);
  slot.abandoned.store(false, std::memory_order_relaxed);

  SlotSignals& signals = signals_[number % slot_count_];
  signals.order.done_value = number + 1;
  signals.order.ready = fills != 0 ? &signals.filled : &released_signal();
  signals.order.ready_value = fills != 0 ? number + 1 : to_release_;
  if (fills == 0 && to_release_ <= seen_released_) signals.order.ready_value = 0;
  ++added_;
  return signals;
}

void Ring::publish() {
  published_.store(added_, std::memory_order_release);
  for (Queue* queue : {&fills_, &drains_})
    queue->published.store(queue->written, std::memory_order_release);
}

SlotSignals& Ring::add_gate() {
  SlotSignals& signals = add({}, 1, data_.size());
  gate_ = added_;
  return signals;
}

std::uint32_t Ring::enqueue(Queue& queue, const Part& part, HostCopy how, std::size_t piece_bytes,
                            std::uint64_t awaited) const {
  std::uint32_t pieces = 0;
  // Pieces end at multiples of their size in the slot, so that no two share a cache line.
  for (std::size_t done = 0; how != nullptr && done < part.bytes; ++pieces) {
    const std::size_t end = std::min(part.bytes, ((pieces + 1) * piece_bytes) - part.skew);
    const Piece& later = queue.pieces[(queue.written + prefetch_distance) % Queue::size];
    prefetch_to_write(&later);
    prefetch_to_write(&later.demotes);
    Piece& piece = queue.pieces[queue.written++ % Queue::size];
    piece.awaited.store(awaited, std::memory_order_relaxed);
    piece.slot = added_;
    piece.copy = how;
    piece.narrows = part.narrows;
    piece.demotes = part.demotes_drained;
    piece.host = part.host;
    piece.offset = part.offset + done;
    piece.staged = {part.staged + done, end - done};
    done = end;
  }
  return pieces;
}

bool Ring::is_carried(std::uint64_t slot) const {
  return read_signal(signals_[slot % slot_count_].done) > slot;
}

bool Ring::can_begin(const Queue& queue, std::uint64_t piece) const {
  if (piece >= queue.published.load(std::memory_order_acquire)) return false;
  const std::uint64_t awaited =
      queue.pieces[piece % Queue::size].awaited.load(std::memory_order_relaxed);
  return &queue == &fills_ ? released_ >= awaited : is_carried(awaited);
}

void Ring::copy(const Piece& piece) {
  if (piece.narrows) {
    Lanes& lanes = signals_[piece.slot % slot_count_].lanes;
    lanes = narrow(piece.staged, piece.host.at(piece.offset));
    if (lanes.is_narrow()) return;
  }
  piece.copy(piece.host, piece.offset, piece.staged);
}

bool Ring::take(Queue& queue) {
  std::uint64_t number = queue.taken;
  do {
    if (!can_begin(queue, number)) return false;
  } while (!queue.taken.compare_exchange_weak(number, number + 1));

  const Piece& piece = queue.pieces[number % Queue::size];
  const std::uint64_t slot_number = piece.slot;
  Slot& slot = slots_[slot_number % max_slots];
  try {
    if (!slot.abandoned) copy(piece);
  } catch (...) {
    // A launch must not get what an earlier transfer left there.
    if (&queue == &fills_) std::ranges::fill(piece.staged, std::byte{});
    const std::scoped_lock lock(failing_);
    failures_.try_emplace(slot_number, std::current_exception());
    has_failures_ = true;
  }
  if (&queue == &drains_) {
    // Afterwards, since nobody need wait for a hint.
    const std::span<std::byte> held = piece.demotes ? piece.staged : std::span<std::byte>();
    --slot.drains_left;
    demote(held);
  } else if (--slot.fills_left == 0) {
    raise_signal(signals_[slot_number % slot_count_].filled, slot_number + 1);
  }
  return true;
}

bool Ring::is_finished(std::uint64_t number) const {
  if (number >= published_ || !is_carried(number)) return false;
  const Slot& slot = slots_[number % max_slots];
  // The GPU has not waited for the fills of a slot that was abandoned.
  return slot.drains_left == 0 && (!slot.abandoned || slot.fills_left == 0);
}

// No thread has this to itself, since it could lose its core meanwhile.
bool Ring::release() {
  std::uint64_t begin = released_;
  std::uint64_t end = begin;
  while (is_finished(end)) ++end;
  if (end == begin || !released_.compare_exchange_strong(begin, end)) return false;
  raise_signal(signals_.back().filled, end);
  return true;
}

// Drains come first, since they make room.
bool Ring::work() { return take(drains_) || take(fills_) || release(); }

bool Ring::has_work() const { return backlog(1) != 0 || is_finished(released_); }

std::size_t Ring::backlog(std::size_t limit) const {
  std::size_t pieces = 0;
  for (const Queue* queue : {&drains_, &fills_}) {
    for (std::uint64_t piece = queue->taken; pieces < limit && can_begin(*queue, piece); ++piece)
      ++pieces;
  }
  return pieces;
}

void Ring::abandon(SlotRange slots) {
  for (std::uint64_t number = std::max<std::uint64_t>(slots.begin, released_); number < slots.end;
       ++number) {
    if (is_carried(number)) continue;
    slots_[number % max_slots].abandoned = true;
    raise_signal(signals_[number % slot_count_].done, number + 1);
  }
}

std::exception_ptr Ring::take_failure(SlotRange slots) {
  if (!has_failures_) return nullptr;
  const std::scoped_lock lock(failing_);
  const auto first = failures_.lower_bound(slots.begin);
  const auto last = failures_.lower_bound(slots.end);
  std::exception_ptr failure = first == last ? nullptr : first->second;
  failures_.erase(first, last);
  has_failures_ = !failures_.empty();
  return failure;
}

}  // namespace streamlap
