#pragma once

#include <compare>

#include "streamlap/spec.hpp"

namespace streamlap {

// What the whereabouts of the caller's arrays mean for a plan.
struct Placement {
  Places places;
  // `pinned`, `pageable` for any way of handling ordinary memory, or `staged` for staging only.
  Memory memory = Memory::pinned;
  // False if a kernel could tell the caller's arrays from copies: they overlap, or are misaligned.
  bool mappable = true;

  auto operator<=>(const Placement&) const = default;
};

// `longest` is the shape at its greatest length, which decides what counts as a small array.
Placement placement_of(const Shape& shape, const HostArrays& arrays, const Shape& longest);

}  // namespace streamlap
