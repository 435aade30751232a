#include "streamlap/detail/plan/pieces.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/builder.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t slots_a_direction = 2;
constexpr std::size_t compute_stream = 0;
// With this many threads, prompt launches are worth more than one more thread that copies.
constexpr std::size_t threads_for_a_launcher = 8;

std::size_t divide_up(std::size_t amount, std::size_t part) { return (amount + part - 1) / part; }

// A piece lies in its slot as it will on the device, so that wide loads and stores line up.
std::size_t slot_bytes(std::size_t piece_bytes) {
  return aligned_size(piece_bytes) + array_alignment;
}

std::size_t pieces_in(const Plan& plan) {
  return std::max<std::size_t>(1, divide_up(bytes_up(plan.shape), plan.spec.piece_bytes) +
                                      divide_up(bytes_down(plan.shape), plan.spec.piece_bytes));
}

// How many chunks downloads follow uploads by: enough that each thread has two pieces to copy
// while a chunk crosses the link and is computed.
std::size_t wanted_lag(const Plan& plan) {
  const std::size_t pieces_a_chunk = divide_up(pieces_in(plan), plan.chunks.size());
  return 1 + divide_up(2 * plan.spec.streams, pieces_a_chunk);
}

Range part_of(Range range, std::size_t offset, std::size_t bytes) {
  range.begin += offset;
  range.bytes = bytes;
  return range;
}

class Pieces {
 public:
  explicit Pieces(PlanBuilder& builder)
      : builder_(&builder),
        plan_(&builder.outline()),
        threads_(plan_->spec.streams),
        first_copier_(threads_.size() >= threads_for_a_launcher && plan_->chunks.size() > 1 ? 1
                                                                                            : 0),
        next_copier_(first_copier_),
        uploads_(plan_->chunks.size()),
        computes_(plan_->chunks.size()),
        last_uses_(plan_->chunks.size()) {}

  void build() {
    const std::size_t chunks = plan_->chunks.size();
    const std::size_t lag = std::min(wanted_lag(*plan_), plan_->spec.slots - 1);
    // A thread that also copies should find the uploads done when it comes to launch.
    const std::size_t launch_lag = lag == 0 ? 0 : lag - 1;
    for (std::size_t round = 0; round < chunks + lag; ++round) {
      if (round < chunks) move(round, Direction::up);
      if (round >= launch_lag && round - launch_lag < chunks) compute(round - launch_lag);
      if (round >= lag) move(round - lag, Direction::down);
    }
    for (std::size_t thread = 0; thread < threads_.size(); ++thread) empty_slot(thread);
  }

 private:
  struct Slot {
    std::optional<std::size_t> begin;
    StepIndex last_use;
  };
  struct Landing {
    Step copy;
    Slot* slot = nullptr;
  };
  struct Thread {
    std::array<std::array<Slot, slots_a_direction>, 2> slots;
    std::array<std::size_t, 2> taken{};
    // A download whose slot the thread will empty after its next piece.
    std::optional<Landing> landing;
  };

  // Stream 0 is the workload's, so the calling thread's pieces go on the next that it issues.
  [[nodiscard]] Lane stream_of(std::size_t thread) const {
    return Lane::stream(thread == 0 ? threads_.size() : thread);
  }

  std::size_t next_copier() {
    return std::exchange(next_copier_,
                         next_copier_ + 1 == threads_.size() ? first_copier_ : next_copier_ + 1);
  }

  StepIndex add(Step step, std::vector<StepIndex> after) {
    return builder_->order().add(std::move(step), std::move(after));
  }

  // What has to be done before the chunk's place on the device is written.
  [[nodiscard]] std::vector<StepIndex> vacated(std::size_t chunk) const {
    if (chunk < plan_->spec.slots) return {};
    const std::vector<StepIndex>& uses = last_uses_[chunk - plan_->spec.slots];
    return {uses.rbegin(), uses.rend()};
  }

  void compute(std::size_t chunk) {
    std::vector<StepIndex> after = std::exchange(uploads_[chunk], {});
    std::ranges::reverse(after);
    std::ranges::copy(vacated(chunk), std::back_inserter(after));
    computes_[chunk] = add(builder_->compute_step(chunk, compute_stream), std::move(after));
    last_uses_[chunk].push_back(computes_[chunk]);
    if (std::optional<Step> collect = builder_->collect_step(chunk)) {
      last_uses_[chunk].push_back(add(std::move(*collect), {computes_[chunk]}));
    }
  }

  void move(std::size_t chunk, Direction direction) {
    const bool up = direction == Direction::up;
    for (const auto& [from, to] : builder_->crossings(chunk, direction)) {
      const Range& host = up ? from : to;
      const Range& device = up ? to : from;
      const std::size_t most = plan_->spec.piece_bytes;
      const std::size_t even =
          std::min(most, aligned_size(divide_up(host.bytes, divide_up(host.bytes, most))));
      for (std::size_t done = 0; done < host.bytes; done += even) {
        const std::size_t bytes = std::min(even, host.bytes - done);
        (this->*(up ? &Pieces::upload : &Pieces::download))(chunk, part_of(host, done, bytes),
                                                            part_of(device, done, bytes));
      }
    }
  }

  std::pair<Slot*, Range> take_slot(std::size_t thread, Direction direction, const Range& device) {
    const auto side = static_cast<std::size_t>(direction);
    Slot& slot =
        threads_[thread].slots.at(side).at(threads_[thread].taken.at(side)++ % slots_a_direction);
    if (!slot.begin) slot.begin = builder_->claim_staging(slot_bytes(plan_->spec.piece_bytes));
    return {&slot,
            {Space::staging, 0, *slot.begin + (device.begin % array_alignment), device.bytes}};
  }

  [[nodiscard]] Step crossing(StepKind kind, std::size_t thread, std::size_t chunk,
                              const Transfer& transfer) const {
    return {.kind = kind,
            .lane = stream_of(thread),
            .chunk = chunk,
            .transfers = {transfer},
            .mover = Mover::kernel};
  }

  static Step host_copy(std::size_t thread, std::size_t chunk, const Transfer& transfer) {
    return {.kind = StepKind::host_copy,
            .lane = Lane::worker(thread),
            .chunk = chunk,
            .transfers = {transfer},
            .mover = transfer.to.space == Space::staging ? Mover::cached_stores : Mover::usual};
  }

  void upload(std::size_t chunk, const Range& host, const Range& device) {
    const std::size_t thread = next_copier();
    if (!is_staged(*plan_, host.buffer)) {
      return uploads_[chunk].push_back(
          add(crossing(StepKind::upload, thread, chunk, {host, device}), vacated(chunk)));
    }
    const auto [slot, staged] = take_slot(thread, Direction::up, device);
    add(host_copy(thread, chunk, {host, staged}), {slot->last_use});
    slot->last_use =
        add(crossing(StepKind::upload, thread, chunk, {staged, device}), vacated(chunk));
    uploads_[chunk].push_back(slot->last_use);
    empty_slot(thread);
  }

  void download(std::size_t chunk, const Range& host, const Range& device) {
    const std::size_t thread = next_copier();
    if (!is_staged(*plan_, host.buffer)) {
      return last_uses_[chunk].push_back(
          add(crossing(StepKind::download, thread, chunk, {device, host}), {computes_[chunk]}));
    }
    const auto [slot, staged] = take_slot(thread, Direction::down, device);
    slot->last_use =
        add(crossing(StepKind::download, thread, chunk, {device, staged}), {computes_[chunk]});
    last_uses_[chunk].push_back(slot->last_use);
    empty_slot(thread);
    threads_[thread].landing = Landing{host_copy(thread, chunk, {staged, host}), slot};
  }

  void empty_slot(std::size_t thread) {
    if (std::optional<Landing> landing = std::exchange(threads_[thread].landing, {})) {
      add(std::move(landing->copy), {landing->slot->last_use});
    }
  }

  PlanBuilder* builder_;
  const Plan* plan_;
  std::vector<Thread> threads_;
  std::size_t first_copier_;
  std::size_t next_copier_;
  // For each chunk.
  std::vector<std::vector<StepIndex>> uploads_;
  std::vector<StepIndex> computes_;
  std::vector<std::vector<StepIndex>> last_uses_;
};

}  // namespace

void settle_pieces(Plan& outline) {
  PlanSpec& spec = outline.spec;
  spec.streams = std::min(spec.streams, pieces_in(outline));
  const std::size_t slots = 2 * slots_a_direction * spec.streams;
  const std::size_t room = spec.pinned_memory / slots / array_alignment * array_alignment;
  if (room < slot_bytes(1)) {
    throw Unsupported(
        fmt::format("the smallest pieces need {} of pinned memory, and the limit is {}",
                    format_bytes(slots * slot_bytes(1)), format_bytes(spec.pinned_memory)));
  }
  spec.piece_bytes = std::min(spec.piece_bytes, room - array_alignment);
  // With this many, a thread's earlier waits already show that a chunk's place is free.
  if (spec.slots == 0) spec.slots = std::min(spec.chunks, (2 * wanted_lag(outline)) + 2);
  outline.workers = spec.streams;
  outline.flags = true;
}

void stage_in_pieces(PlanBuilder& builder, const PlanSpec& /*spec*/) { Pieces(builder).build(); }

}  // namespace streamlap
