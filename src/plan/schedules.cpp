#include <algorithm>

#include "streamlap/detail/plan/builder.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

std::size_t stream_in_turn(const PlanSpec& spec, std::size_t chunk) {
  return chunk % (spec.streams * spec.devices);
}

void issue_chunk(PlanBuilder& builder, const PlanSpec& spec, std::size_t chunk) {
  builder.upload(chunk, stream_in_turn(spec, chunk));
  builder.compute(chunk, stream_in_turn(spec, chunk));
  builder.download(chunk, stream_in_turn(spec, chunk));
}

void depth(PlanBuilder& builder, const PlanSpec& spec) {
  for (std::size_t chunk = 0; chunk < spec.chunks; ++chunk) issue_chunk(builder, spec, chunk);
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

// A thread fills and issues its next slot before it waits to empty its oldest.
void staged_depth(PlanBuilder& builder, const PlanSpec& spec) {
  const std::size_t lag = (spec.slots - spec.streams) * spec.devices;
  for (std::size_t chunk = 0; chunk < spec.chunks + lag; ++chunk) {
    if (chunk < spec.chunks) {
      builder.stage_in(chunk, stream_in_turn(spec, chunk));
      issue_chunk(builder, spec, chunk);
    }
    if (chunk >= lag) builder.stage_out(chunk - lag, stream_in_turn(spec, chunk - lag));
  }
}

auto* schedule_for(const PlanSpec& spec) {
  if (spec.memory == Memory::staged) return staged_depth;
  if (uses_engines(spec.schedule)) return engines;
  return spec.schedule == Schedule::breadth ? breadth : depth;
}

}  // namespace

Plan make_plan(const Shape& shape, const PlanSpec& spec) {
  const Plan outline = outline_plan(shape, spec);
  PlanBuilder builder(outline);
  if (spec.memory == Memory::registered) builder.register_arrays();
  schedule_for(spec)(builder, outline.spec);
  if (spec.memory == Memory::registered) builder.unregister_arrays();
  return builder.finish();
}

}  // namespace streamlap
