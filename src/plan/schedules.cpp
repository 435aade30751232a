#include "streamlap/detail/plan/schedules.hpp"

#include <algorithm>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/plan/builder.hpp"
#include "streamlap/detail/plan/outline.hpp"

namespace streamlap {
namespace {

std::size_t stream_in_turn(const PlanSpec& spec, std::size_t chunk) {
  return chunk % (spec.streams * spec.devices);
}

void depth(PlanBuilder& builder, const PlanSpec& spec) {
  for (std::size_t chunk = 0; chunk < spec.chunks; ++chunk) {
    const std::size_t stream = stream_in_turn(spec, chunk);
    builder.upload(chunk, stream);
    builder.compute(chunk, stream);
    builder.download(chunk, stream);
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
  const auto stream = [&](std::size_t chunk, std::size_t local) {
    return (local * spec.devices) + (chunk % spec.devices);
  };
  const std::size_t ahead = spec.uploads_ahead && spec.slots > 1 ? 1 : 0;
  for (std::size_t chunk = 0, next = 0; chunk < spec.chunks; ++chunk) {
    for (; next <= std::min(chunk + ahead, spec.chunks - 1); ++next)
      builder.upload(next, stream(next, 0));
    builder.compute(chunk, stream(chunk, 2 + (chunk / spec.devices % compute_streams)));
    builder.download(chunk, stream(chunk, 1));
  }
}

std::vector<ScheduleRow> make_table() {
  using enum Memory;
  const std::vector any{pinned, pageable, mapped, registered, staged};
  const std::vector in_pinned{pinned, mapped};
  const std::vector addressable{pinned, mapped, staged};
  const std::vector<std::size_t> few{2, 3, 4, 6, 8, 12, 16, 24};
  const std::vector<std::size_t> many{2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
  return {
      {.schedule = Schedule::serial,
       .name = "serial",
       .build = depth,
       .memories = any,
       .streams = StreamUse::one,
       .advised_chunks = {1}},
      {.schedule = Schedule::depth,
       .name = "depth",
       .build = depth,
       .memories = any,
       .advised_chunks = many},
      {.schedule = Schedule::breadth, .name = "breadth", .build = breadth, .memories = any},
      {.schedule = Schedule::engines,
       .name = "engines",
       .build = engines,
       .memories = any,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::batch,
       .advised_chunks = many},
      {.schedule = Schedule::taper,
       .name = "taper",
       .build = engines,
       .memories = any,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::batch,
       .tapers = true,
       .advised_chunks = few},
      {.schedule = Schedule::graph,
       .name = "graph",
       .build = engines,
       .memories = in_pinned,
       .streams = StreamUse::by_stage,
       .replays = true,
       .advised_chunks = many},
      {.schedule = Schedule::zero_copy,
       .name = "zero_copy",
       .build = depth,
       .memories = {mapped, staged},
       .maps = true,
       .advised_chunks = {1}},
      {.schedule = Schedule::paced,
       .name = "paced",
       .build = engines,
       .memories = addressable,
       .streams = StreamUse::by_stage,
       .uploads = Mover::batch,
       .downloads = Mover::kernel,
       .suite_chunks = {32}},
      {.schedule = Schedule::movers,
       .name = "movers",
       .build = engines,
       .memories = addressable,
       .streams = StreamUse::by_stage,
       .uploads = Mover::kernel,
       .downloads = Mover::kernel,
       .suite_chunks = {32}},
      {.schedule = Schedule::pieces,
       .name = "pieces",
       .build = engines,
       .memories = {staged},
       .streams = StreamUse::by_stage,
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

Plan make_plan(const Shape& shape, const PlanSpec& spec, const Places& places, Piece window) {
  const Plan outline = outline_plan(shape, spec, places, window);
  PlanBuilder builder(outline);
  row_of(spec.schedule).build(builder, outline.spec);
  return builder.finish();
}

}  // namespace streamlap
