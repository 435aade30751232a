#pragma once

#include <optional>
#include <string_view>

#include <cuda_runtime_api.h>

#include "streamlap/plan.hpp"

namespace streamlap {

// `pinned`, `pageable`, `device`, or `copied` for managed memory. Memory that is only partly pinned
// counts as pageable, and so does a view. Throws `std::invalid_argument` if it is on another device
// than the current.
Place locate(const HostArray& array, std::string_view name);

// One for each array of the shape, which `arrays` have to match. Those that a launch could tell
// from a copy are `copied`.
Places locate(const Shape& shape, const HostArrays& arrays);

// Empty unless the plan would use an array in place of which the launch needs a copy.
std::optional<Places> with_needed_copies(const Plan& plan, const Places& found);

// Throws `std::invalid_argument`, naming the array, if the plan cannot serve one where it is.
void require_servable(const Plan& plan, const Places& found);

// A copy between arrays of one length, in any memory and with any pitches. A view goes only to
// contiguous host memory.
void copy_array_async(const HostArray& to, const HostArray& from, cudaStream_t stream);

}  // namespace streamlap
