#include "streamlap/plan.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

namespace streamlap {

std::size_t leading_halo_bytes(const Array& array, Piece piece) {
  return std::min(array.halo, piece.offset) * array.bytes;
}

Range host_range(const Plan& plan, std::size_t chunk, std::size_t array) {
  const Array& declared = plan.shape.arrays.at(array);
  if (stays_resident(declared.role)) return {Space::host, array, 0, declared.bytes};
  if (declared.role == Role::partial) {
    return {Space::host, array, chunk * declared.bytes, declared.bytes};
  }
  const Piece piece = plan.chunks.at(chunk);
  const std::size_t after = std::min(declared.halo, plan.shape.items - piece.offset - piece.count);
  const std::size_t before = leading_halo_bytes(declared, piece);
  return {Space::host, array, (piece.offset * declared.bytes) - before,
          before + ((piece.count + after) * declared.bytes)};
}

std::size_t scratch_bytes(const Shape& shape, Piece piece) {
  return shape.scratch_per_chunk + (piece.count * shape.scratch_per_item);
}

Place Plan::place_of(std::size_t array) const {
  if (shape.arrays.at(array).role == Role::partial) return Place::pinned;
  if (!places.empty() && places.at(array) != Place::usual) return places[array];
  return starts_pinned(spec.memory) ? Place::pinned : Place::pageable;
}

bool is_staged(const Plan& plan, std::size_t array) {
  return plan.place_of(array) == Place::pageable && plan.shape.arrays[array].role != Role::packed &&
         (plan.spec.memory == Memory::staged || starts_pinned(plan.spec.memory));
}

std::vector<std::size_t> tail_streams(const Plan& plan) {
  std::vector<const Step*> last(plan.streams);
  std::vector<bool> awaited(plan.events);
  for (const Step& step : plan.steps) {
    if (!step.lane.on_host) last.at(step.lane.index) = &step;
    if (step.kind == StepKind::wait) awaited.at(step.event) = true;
  }
  std::vector<std::size_t> tails;
  for (const Step* step : last) {
    if (step != nullptr && (step->kind != StepKind::record || !awaited.at(step->event))) {
      tails.push_back(step->lane.index);
    }
  }
  return tails;
}

std::string describe(const Step& step) {
  constexpr std::array names{"upload",     "compute", "download", "register",
                             "unregister", "record",  "wait",     "collect"};
  const bool on_event = step.kind == StepKind::record || step.kind == StepKind::wait;
  return fmt::format("{} {}", names.at(static_cast<std::size_t>(step.kind)),
                     on_event ? step.event : step.chunk);
}

}  // namespace streamlap
