#include "streamlap/detail/plan/layout.hpp"

#include <algorithm>

namespace streamlap {

Layout::Layout(const Plan& plan) : plan_(&plan) {
  std::size_t resident_bytes = 0;
  for (const Array& array : plan.shape.arrays) {
    if (stays_resident(array.role)) resident_bytes += aligned_size(array.bytes);
  }
  const std::size_t devices = plan.spec.devices;
  const std::size_t ring = plan.spec.slots * devices;
  std::vector<std::size_t> capacity(std::min(ring, plan.chunks.size()));
  for (std::size_t chunk = 0; chunk < plan.chunks.size(); ++chunk) {
    capacity[chunk % ring] = std::max(capacity[chunk % ring], slot_bytes(plan.chunks[chunk]));
  }
  std::vector<std::size_t> used(devices, resident_bytes);
  for (std::size_t slot = 0; slot < capacity.size(); ++slot) {
    slot_of_.push_back(used[slot % devices]);
    used[slot % devices] += capacity[slot];
  }
  arena_bytes_ = std::ranges::max(used);
}

std::vector<Range> Layout::views(std::size_t chunk) const {
  const Piece piece = plan_->chunks[chunk];
  const std::size_t device = chunk % plan_->spec.devices;
  std::size_t resident = 0;
  std::size_t next = slot_of_[chunk % slot_of_.size()];
  std::vector<Range> views;
  for (const Array& array : plan_->shape.arrays) {
    const Range host = host_range(*plan_, chunk, views.size());
    const std::size_t halo = leading_halo_bytes(array, piece);
    if (maps(array)) {
      views.push_back(host);
    } else if (stays_resident(array.role)) {
      views.push_back({Space::device, device, resident, host.bytes});
      resident += aligned_size(host.bytes);
    } else {
      views.push_back({Space::device, device, next + aligned_size(halo) - halo, host.bytes});
      next += room_for(array, piece);
    }
  }
  views.push_back({Space::device, device, next, scratch_bytes(piece)});
  return views;
}

bool Layout::maps(const Array& array) const {
  return plan_->spec.schedule == Schedule::zero_copy && is_partitioned(array.role);
}

std::size_t Layout::room_for(const Array& array, Piece piece) const {
  if (maps(array) || stays_resident(array.role)) return 0;
  if (array.role == Role::partial) return aligned_size(array.bytes);
  const std::size_t after = std::min(array.halo, plan_->shape.items - piece.offset - piece.count);
  return aligned_size(leading_halo_bytes(array, piece)) +
         aligned_size((piece.count + after) * array.bytes);
}

std::size_t Layout::scratch_bytes(Piece piece) const {
  return plan_->shape.scratch_per_chunk + (piece.count * plan_->shape.scratch_per_item);
}

std::size_t Layout::slot_bytes(Piece piece) const {
  std::size_t bytes = aligned_size(scratch_bytes(piece));
  for (const Array& array : plan_->shape.arrays) bytes += room_for(array, piece);
  return bytes;
}

}  // namespace streamlap
