#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/spec.hpp"

// Specs from rules of thumb, where the model has nothing to say. `limits` gives the devices and the
// limits on memory, and `threads` the cores that may be used.
namespace streamlap {

// Staged plans worth a trial, the most promising first.
std::vector<PlanSpec> staged_specs(const Shape& shape, const PlanSpec& limits, std::size_t threads);

// A good `pieces` plan, and a good plan whose kernel works on the staging slots.
PlanSpec pieces_spec(const Shape& shape, const PlanSpec& limits, std::size_t threads);
PlanSpec mapped_slots_spec(const Shape& shape, const PlanSpec& limits, std::size_t threads);

// For a plain copy of ordinary memory to or from the device.
PlanSpec copying_spec(std::size_t bytes, std::size_t threads);

// A tuner's verdict, which can serve other lengths too.
struct Choice {
  PlanSpec spec;
  std::size_t items = 0;   // that it was tuned on
  bool divisible = false;  // plans of several chunks gave the right output
};

// The choice's spec for a shape that differs only in its length.
PlanSpec spec_for_length(const Choice& choice, const Shape& shape, std::size_t threads);

// How many of the shape's items are enough to tune on.
std::size_t items_to_tune_on(const Shape& shape);

}  // namespace streamlap
