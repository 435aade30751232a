#include "streamlap/detail/plan/pieces.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/builder.hpp"
#include "streamlap/detail/plan/tasks.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

// Between a chunk's last upload being taken and its kernel's end, each thread gets through about
// this many pieces.
constexpr std::size_t pieces_in_transit = 4;
// The link is idle while the first pieces are filled and the last are emptied, so those are up to
// this many times smaller, if each thread has at least this many.
constexpr std::size_t ramp = 4;

std::size_t divide_up(std::size_t amount, std::size_t part) { return (amount + part - 1) / part; }

// A piece lies in its slot as it will on the device, so that wide loads and stores line up.
std::size_t slot_for(std::size_t piece_bytes) {
  return aligned_size(piece_bytes) + array_alignment;
}

std::size_t traffic_of(const Plan& plan) { return bytes_up(plan.shape) + bytes_down(plan.shape); }

std::size_t pieces_in(const Plan& plan) {
  return std::max<std::size_t>(1, divide_up(bytes_up(plan.shape), plan.spec.piece_bytes) +
                                      divide_up(bytes_down(plan.shape), plan.spec.piece_bytes));
}

// How many chunks downloads follow uploads by, so that no thread waits for a kernel.
std::size_t wanted_lag(const Plan& plan) {
  const std::size_t pieces_a_chunk = divide_up(pieces_in(plan), plan.chunks.size());
  return divide_up(pieces_in_transit * plan.spec.streams, pieces_a_chunk);
}

Range part_of(Range range, std::size_t offset, std::size_t bytes) {
  range.begin += offset;
  range.bytes = bytes;
  return range;
}

class Pieces {
 public:
  explicit Pieces(PlanBuilder& builder) : builder_(&builder), plan_(&builder.outline()) {}

  void build() {
    const std::size_t chunks = plan_->chunks.size();
    const std::size_t lag = std::min(wanted_lag(*plan_), plan_->spec.slots - 1);
    for (std::size_t round = 0; round < chunks + lag; ++round) {
      if (round < chunks) {
        move(round, Direction::up);
        builder_->add_task({builder_->compute_step(round, callers_stream.index)});
      }
      if (round < lag) continue;
      move(round - lag, Direction::down);
      if (auto collect = builder_->collect_step(round - lag)) builder_->add_task({*collect});
    }
  }

 private:
  [[nodiscard]] std::size_t largest_next_piece() const {
    const std::size_t most = plan_->spec.piece_bytes;
    const std::size_t traffic = traffic_of(*plan_);
    if (traffic < ramp * plan_->workers * most) return most;
    const std::size_t from_an_end = std::min(moved_, traffic - std::min(moved_, traffic));
    return std::clamp(from_an_end / plan_->workers, divide_up(most, ramp), most);
  }

  void move(std::size_t chunk, Direction direction) {
    for (const auto& [from, to] : builder_->crossings(chunk, direction)) {
      for (std::size_t done = 0, bytes = 0; done < from.bytes; done += bytes, moved_ += bytes) {
        const std::size_t left = from.bytes - done;
        const std::size_t even = divide_up(left, divide_up(left, largest_next_piece()));
        bytes = std::min({left, aligned_size(even), plan_->spec.piece_bytes});
        add_piece(chunk, direction, {part_of(from, done, bytes), part_of(to, done, bytes)});
      }
    }
  }

  void add_piece(std::size_t chunk, Direction direction, const Transfer& piece) {
    const bool up = direction == Direction::up;
    const auto crossing = [&](const Transfer& transfer) {
      return Step{.kind = up ? StepKind::upload : StepKind::download,
                  .lane = any_stream,
                  .chunk = chunk,
                  .transfers = {transfer},
                  .mover = Mover::kernel};
    };
    const auto host_copy = [&](const Transfer& transfer) {
      return Step{.kind = StepKind::host_copy,
                  .lane = any_worker,
                  .chunk = chunk,
                  .transfers = {transfer},
                  .mover = up ? builder_->slot_filler() : Mover::usual};
    };
    const auto& [from, to] = piece;
    if (!is_staged(*plan_, (up ? from : to).buffer)) return builder_->add_task({crossing(piece)});
    builder_->require_slot(slot_for(plan_->spec.piece_bytes));
    const Range slot{Space::staging, 0, (up ? to : from).begin % array_alignment, from.bytes};
    if (up) return builder_->add_task({host_copy({from, slot}), crossing({slot, to})});
    builder_->add_task({crossing({from, slot}), host_copy({slot, to})});
  }

  PlanBuilder* builder_;
  const Plan* plan_;
  std::size_t moved_ = 0;
};

}  // namespace

void settle_pieces(Plan& outline) {
  PlanSpec& spec = outline.spec;
  spec.streams = std::min(spec.streams, pieces_in(outline));
  const std::size_t slots = slots_a_worker * spec.streams;
  const std::size_t room = spec.pinned_memory / slots / array_alignment * array_alignment;
  if (room < slot_for(1)) {
    throw Unsupported(
        fmt::format("the smallest pieces need {} of pinned memory, and the limit is {}",
                    format_bytes(slots * slot_for(1)), format_bytes(spec.pinned_memory)));
  }
  spec.piece_bytes = std::min(spec.piece_bytes, room - array_alignment);
  // A chunk's place is then free again a lag before it is wanted.
  if (spec.slots == 0) spec.slots = std::min(spec.chunks, (2 * wanted_lag(outline)) + 1);
  outline.workers = spec.streams;
}

void stage_in_pieces(PlanBuilder& builder, const PlanSpec& /*spec*/) { Pieces(builder).build(); }

void compute_on_slots(PlanBuilder& builder, const PlanSpec& spec) {
  const std::size_t lag = std::min(spec.streams, spec.slots - 1);
  for (std::size_t chunk = 0; chunk < spec.chunks + lag; ++chunk) {
    if (chunk < spec.chunks) {
      // Resident arrays go up by themselves, since every chunk waits for their task.
      builder.add_task({builder.copies_step(chunk, any_stream.index, Direction::up)});
      builder.add_task({builder.host_copies_step(chunk, any_worker.index, Direction::up),
                        builder.compute_step(chunk, any_stream.index),
                        builder.copies_step(chunk, any_stream.index, Direction::down),
                        builder.host_copies_step(chunk, any_worker.index, Direction::down)});
    }
    if (chunk < lag) continue;
    if (auto collect = builder.collect_step(chunk - lag)) builder.add_task({*collect});
  }
}

}  // namespace streamlap
