#include "streamlap/detail/plan/layout.hpp"

#include <algorithm>

#include "streamlap/detail/plan/schedules.hpp"

namespace streamlap {
namespace {

// Chunks advance a carried array, so they get a copy of it wherever the caller's is.
bool is_direct(const Plan& plan, std::size_t array) {
  const Array& declared = plan.shape.arrays[array];
  const Place place = plan.place_of(array);
  if (declared.role == Role::shared) return place == Place::device;
  if (!is_partitioned(declared.role)) return false;
  const bool maps = row_of(plan.spec.schedule).maps;
  if (place == Place::pageable) return maps && is_staged(plan, array);
  return (place == Place::device || (maps && place == Place::pinned)) &&
         std::ranges::all_of(plan.chunks, [&](Piece chunk) {
           return chunk.offset * declared.bytes % launch_alignment == 0;
         });
}

}  // namespace

Layout::Layout(const Plan& plan) : plan_(&plan) {
  const std::size_t arrays = plan.shape.arrays.size();
  for (std::size_t array = 0; array < arrays; ++array) direct_.push_back(is_direct(plan, array));

  const std::size_t ring = plan.spec.slots * plan.spec.devices;
  std::vector<std::size_t> capacity(std::min(ring, plan.chunks.size()));
  for (std::size_t chunk = 0; const Piece piece : plan.chunks) {
    std::size_t& most = capacity[chunk++ % ring];
    most =
        std::max(most, room_before(arrays, piece) + aligned_size(scratch_bytes(plan.shape, piece)));
  }
  std::vector<std::size_t> used(plan.spec.devices, resident_before(arrays));
  for (std::size_t slot = 0; slot < capacity.size(); ++slot) {
    slot_starts_.push_back(used[slot % used.size()]);
    used[slot % used.size()] += capacity[slot];
  }
  arena_bytes_ = std::ranges::max(used);
}

std::size_t Layout::staged_launch_bytes() const {
  std::size_t most = 0;
  for (const Piece piece : plan_->chunks) {
    std::size_t bytes = 0;
    for (std::size_t array = 0; array < direct_.size(); ++array) {
      if (direct_[array] && is_staged(*plan_, array)) bytes += room_for(array, piece);
    }
    most = std::max(most, bytes);
  }
  return most;
}

// A chunk's own first item is aligned, and its halo lies before it.
std::vector<Range> Layout::views(std::size_t chunk) const {
  const std::size_t device = chunk % plan_->spec.devices;
  const Piece piece = plan_->chunks[chunk];
  const std::size_t slot = slot_starts_[chunk % slot_starts_.size()];
  std::vector<Range> views;
  views.reserve(direct_.size() + 1);
  for (const Array& declared : plan_->shape.arrays) {
    const std::size_t array = views.size();
    const Range host = host_range(*plan_, chunk, array);
    const std::size_t halo = leading_halo_bytes(declared, piece);
    const std::size_t header = declared.role == Role::packed ? packed_header_bytes : 0;
    const std::size_t begin = stays_resident(declared.role)
                                  ? resident_before(array)
                                  : slot + room_before(array, piece) + aligned_size(halo) - halo;
    views.push_back(direct_[array] ? host
                                   : Range{Space::device, device, begin, header + host.bytes});
  }
  views.push_back({Space::device, device, slot + room_before(direct_.size(), piece),
                   scratch_bytes(plan_->shape, piece)});
  return views;
}

bool Layout::has_part_in_slot(std::size_t array) const {
  return !direct_[array] && !stays_resident(plan_->shape.arrays[array].role);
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

std::size_t Layout::room_before(std::size_t array, Piece piece) const {
  std::size_t bytes = 0;
  for (std::size_t earlier = 0; earlier < array; ++earlier) {
    if (has_part_in_slot(earlier)) bytes += room_for(earlier, piece);
  }
  return bytes;
}

std::size_t Layout::resident_before(std::size_t array) const {
  std::size_t bytes = 0;
  for (std::size_t earlier = 0; earlier < array; ++earlier) {
    const Array& declared = plan_->shape.arrays[earlier];
    if (stays_resident(declared.role) && !direct_[earlier]) bytes += aligned_size(declared.bytes);
  }
  return bytes;
}

}  // namespace streamlap
