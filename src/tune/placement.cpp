#include "streamlap/detail/tune/placement.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"

namespace streamlap {
namespace {

// One thread copies a mirror, while the link stands idle.
constexpr std::size_t always_small = 128 * kibi;
constexpr std::size_t never_small = 8 * mebi;
constexpr std::size_t negligible_share = 256;
constexpr std::size_t widest_load = 16;

bool is_aligned(const HostArray& array) {
  return (reinterpret_cast<std::uintptr_t>(array.data()) | array.pitch()) % widest_load == 0;
}

}  // namespace

Placement placement_of(const Shape& shape, const HostArrays& arrays, const Shape& longest) {
  require_match(shape, arrays);
  Placement placement{.places = Places(shape.arrays.size()),
                      .mappable = !works_in_place(shape, arrays)};
  std::vector<Place*> ordinary;
  std::size_t ordinary_bytes = 0;
  std::size_t other_bytes = 0;
  auto given = arrays.begin();
  for (std::size_t index = 0; index < shape.arrays.size(); ++index) {
    const Array& array = shape.arrays[index];
    if (array.role == Role::partial) continue;
    const HostArray& own = *given++;
    const Location location = locate(own.data(), own.extent());
    if (location == Location::other_device) {
      throw std::invalid_argument(fmt::format("array '{}' is on another device", array.name));
    }
    if (location == Location::device) placement.places[index] = Place::device;
    // Only what was produced is copied, by a call that takes any memory.
    if (array.role == Role::packed) continue;
    if (location == Location::pinned) placement.places[index] = Place::pinned;
    if (location == Location::pinned && is_partitioned(array.role))
      placement.mappable &= is_aligned(own);
    if (location == Location::ordinary) ordinary.push_back(&placement.places[index]);
    (location == Location::ordinary ? ordinary_bytes : other_bytes) += host_bytes(longest, array);
  }

  const std::size_t small =
      other_bytes == 0 ? 0 : std::clamp(other_bytes / negligible_share, always_small, never_small);
  if (ordinary_bytes > small) {
    placement.memory = Memory::pageable;
  } else {
    std::ranges::replace(placement.places, Place::pinned, Place::usual);
    for (Place* place : ordinary) *place = Place::mirrored;
  }
  return placement;
}

}  // namespace streamlap
