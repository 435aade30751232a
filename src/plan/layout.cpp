#include "streamlap/detail/plan/layout.hpp"

#include <algorithm>

#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/plan/tasks.hpp"

namespace streamlap {
namespace {

// Chunks advance a carried array, so they get a copy of it wherever the caller's is.
bool stays_with_caller(const Plan& plan, std::size_t array) {
  const Role role = plan.shape.arrays[array].role;
  return plan.place_of(array) == Place::device && (is_partitioned(role) || role == Role::shared);
}

bool is_resident(const Plan& plan, std::size_t array) {
  return stays_resident(plan.shape.arrays[array].role) && !stays_with_caller(plan, array);
}

std::size_t resident_before(const Plan& plan, std::size_t array) {
  std::size_t bytes = 0;
  for (std::size_t earlier = 0; earlier < array; ++earlier) {
    if (is_resident(plan, earlier)) bytes += aligned_size(plan.shape.arrays[earlier].bytes);
  }
  return bytes;
}

}  // namespace

Layout::Layout(const Plan& plan)
    : plan_(&plan),
      maps_(row_of(plan.spec.schedule).maps),
      stages_chunks_(row_of(plan.spec.schedule).streams != StreamUse::by_thread),
      arena_(place_slots(Space::device, resident_before(plan, plan.shape.arrays.size()))),
      staging_(place_slots(Space::staging, 0)) {
  if (plan.pooled) staging_.bytes *= slots_a_worker * plan.workers;
}

std::vector<Range> Layout::views(std::size_t chunk) const {
  const std::size_t arrays = plan_->shape.arrays.size();
  const std::size_t device = chunk % plan_->spec.devices;
  std::vector<Range> views;
  views.reserve(arrays + 1);
  for (std::size_t array = 0; array < arrays; ++array) {
    const Range host = host_range(*plan_, chunk, array);
    if (is_resident(*plan_, array)) {
      views.push_back({Space::device, device, resident_before(*plan_, array), host.bytes});
    } else if (has_part_in(Space::device, array)) {
      views.push_back(part_in(Space::device, chunk, array));
    } else {
      views.push_back(staged(chunk, array).value_or(host));
    }
  }
  const Piece piece = plan_->chunks[chunk];
  const std::size_t slot = arena_.starts[chunk % arena_.starts.size()];
  views.push_back({Space::device, device, slot + room_before(Space::device, arrays, piece),
                   scratch_bytes(plan_->shape, piece)});
  return views;
}

std::optional<Range> Layout::staged(std::size_t chunk, std::size_t array) const {
  if (!has_part_in(Space::staging, array)) return std::nullopt;
  return part_in(Space::staging, chunk, array);
}

bool Layout::has_part_in(Space space, std::size_t array) const {
  const Role role = plan_->shape.arrays[array].role;
  if (stays_resident(role) || stays_with_caller(*plan_, array)) return false;
  if (space == Space::staging) return stages_chunks_ && is_staged(*plan_, array);
  return !maps_ || !is_partitioned(role);
}

std::size_t Layout::room_for(std::size_t array, Piece piece) const {
  const Array& declared = plan_->shape.arrays[array];
  if (declared.role == Role::partial) return aligned_size(declared.bytes);
  const std::size_t after =
      std::min(declared.halo, plan_->shape.items - piece.offset - piece.count);
  const std::size_t before =
      declared.role == Role::packed ? packed_header_bytes : leading_halo_bytes(declared, piece);
  return aligned_size(before) + aligned_size((piece.count + after) * declared.bytes);
}

std::size_t Layout::room_before(Space space, std::size_t array, Piece piece) const {
  std::size_t bytes = 0;
  for (std::size_t earlier = 0; earlier < array; ++earlier) {
    if (has_part_in(space, earlier)) bytes += room_for(earlier, piece);
  }
  return bytes;
}

Layout::Slots Layout::place_slots(Space space, std::size_t first) const {
  const std::size_t devices = plan_->spec.devices;
  const bool one_slot = plan_->pooled && space == Space::staging;
  const std::size_t ring = one_slot ? 1 : plan_->spec.slots * devices;
  std::vector<std::size_t> capacity(std::min(ring, plan_->chunks.size()));
  for (std::size_t chunk = 0; const Piece piece : plan_->chunks) {
    const std::size_t scratch = space == Space::device ? scratch_bytes(plan_->shape, piece) : 0;
    std::size_t& most = capacity[chunk++ % ring];
    most = std::max(most,
                    room_before(space, plan_->shape.arrays.size(), piece) + aligned_size(scratch));
  }
  Slots slots;
  std::vector<std::size_t> used(devices, first);
  for (std::size_t slot = 0; slot < capacity.size(); ++slot) {
    slots.starts.push_back(used[slot % devices]);
    used[slot % devices] += capacity[slot];
  }
  slots.bytes = std::ranges::max(used);
  return slots;
}

// The chunk's own first item is aligned, and its halo lies before it.
Range Layout::part_in(Space space, std::size_t chunk, std::size_t array) const {
  const Array& declared = plan_->shape.arrays[array];
  const Piece piece = plan_->chunks[chunk];
  const std::vector<std::size_t>& starts = (space == Space::device ? arena_ : staging_).starts;
  const std::size_t halo = leading_halo_bytes(declared, piece);
  const std::size_t header = declared.role == Role::packed ? packed_header_bytes : 0;
  return {
      space, chunk % plan_->spec.devices,
      starts[chunk % starts.size()] + room_before(space, array, piece) + aligned_size(halo) - halo,
      header + host_range(*plan_, chunk, array).bytes};
}

}  // namespace streamlap
