#include "streamlap/detail/plan/schedules.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/plan/builder.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/detail/plan/pieces.hpp"

namespace streamlap {
namespace {

std::size_t stream_in_turn(const PlanSpec& spec, std::size_t chunk) {
  return chunk % (spec.streams * spec.devices);
}

// A staging thread fills and issues its next slot before it waits to empty its oldest.
void depth(PlanBuilder& builder, const PlanSpec& spec) {
  const std::size_t lag =
      spec.memory == Memory::staged ? (spec.slots - spec.streams) * spec.devices : 0;
  for (std::size_t chunk = 0; chunk < spec.chunks + lag; ++chunk) {
    if (chunk < spec.chunks) {
      const std::size_t lane = stream_in_turn(spec, chunk);
      builder.stage_in(chunk, lane);
      builder.upload(chunk, lane);
      builder.compute(chunk, lane);
      builder.download(chunk, lane);
    }
    if (chunk >= lag) builder.stage_out(chunk - lag, stream_in_turn(spec, chunk - lag));
  }
}

// A ring takes as many chunks at a time as it has slots.
void breadth(PlanBuilder& builder, const PlanSpec& spec) {
  const std::size_t wave = spec.slots * spec.devices;
  for (std::size_t first = 0; first < spec.chunks; first += wave) {
    for (const auto stage : {&PlanBuilder::upload, &PlanBuilder::compute, &PlanBuilder::download}) {
      for (std::size_t chunk = first; chunk < std::min(first + wave, spec.chunks); ++chunk) {
        (builder.*stage)(chunk, stream_in_turn(spec, chunk));
      }
    }
  }
}

void engines(PlanBuilder& builder, const PlanSpec& spec) {
  const std::size_t compute_streams = spec.streams - 2;
  for (std::size_t chunk = 0; chunk < spec.chunks; ++chunk) {
    const auto stream = [&](std::size_t local) {
      return (local * spec.devices) + (chunk % spec.devices);
    };
    builder.upload(chunk, stream(0));
    builder.compute(chunk, stream(2 + (chunk / spec.devices % compute_streams)));
    builder.download(chunk, stream(1));
  }
}

std::vector<ScheduleRow> make_table() {
  using enum Memory;
  const std::vector copied{pinned, pageable, mapped, registered};
  const std::vector any{pinned, pageable, mapped, registered, staged};
  const std::vector in_pinned{pinned, mapped};
  const std::vector<std::size_t> few{2, 3, 4, 6, 8, 12, 16, 24};
  const std::vector<std::size_t> many{2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
  const std::vector<std::size_t> doubling{4, 8, 16, 32, 64, 128};
  return {
      {.schedule = Schedule::serial,
       .name = "serial",
       .build = depth,
       .memories = any,
       .streams = StreamUse::one,
       .tuned_chunks = {1}},
      {.schedule = Schedule::depth,
       .name = "depth",
       .build = depth,
       .memories = any,
       .tuned_chunks = many},
      {.schedule = Schedule::breadth, .name = "breadth", .build = breadth, .memories = copied},
      {.schedule = Schedule::engines,
       .name = "engines",
       .build = engines,
       .memories = copied,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::batch,
       .tuned_chunks = many},
      {.schedule = Schedule::taper,
       .name = "taper",
       .build = engines,
       .memories = copied,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::batch,
       .tapers = true,
       .tuned_chunks = few},
      {.schedule = Schedule::graph,
       .name = "graph",
       .build = engines,
       .memories = in_pinned,
       .streams = StreamUse::by_stage,
       .replays = true,
       .tuned_chunks = many},
      {.schedule = Schedule::zero_copy,
       .name = "zero_copy",
       .build = depth,
       .build_pooled = compute_on_slots,
       .memories = {mapped, staged},
       .maps = true,
       .tuned_chunks = {1}},
      {.schedule = Schedule::paced,
       .name = "paced",
       .build = engines,
       .memories = in_pinned,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::kernel,
       .tuned_chunks = doubling,
       .suite_chunks = {32}},
      {.schedule = Schedule::movers,
       .name = "movers",
       .build = engines,
       .memories = in_pinned,
       .streams = StreamUse::by_stage,
       .uploads = Mover::kernel,
       .downloads = Mover::kernel,
       .tuned_chunks = doubling,
       .suite_chunks = {32}},
      {.schedule = Schedule::pieces,
       .name = "pieces",
       .build_pooled = stage_in_pieces,
       .memories = {staged},
       .streams = StreamUse::by_thread,
       .uploads = Mover::kernel,
       .downloads = Mover::kernel},
  };
}

}  // namespace

std::span<const ScheduleRow> schedule_table() {
  static const std::vector<ScheduleRow> table = make_table();
  return table;
}

const ScheduleRow& row_of(Schedule schedule) {
  const auto table = schedule_table();
  const auto row = std::ranges::find(table, schedule, &ScheduleRow::schedule);
  if (row != table.end()) return *row;
  throw std::invalid_argument(fmt::format("there is no schedule {}", static_cast<int>(schedule)));
}

Plan make_plan(const Shape& shape, const PlanSpec& spec, const Places& places) {
  const Plan outline = outline_plan(shape, spec, places);
  PlanBuilder builder(outline);
  if (spec.memory == Memory::registered) builder.register_arrays();
  const ScheduleRow& row = row_of(spec.schedule);
  (outline.pooled ? row.build_pooled : row.build)(builder, outline.spec);
  if (spec.memory == Memory::registered) builder.unregister_arrays();
  return builder.finish();
}

}  // namespace streamlap
