#pragma once

#include "streamlap/profile.hpp"
#include "streamlap/shape.hpp"

namespace streamlap {

// The pace at which a download takes as long as the upload beside it; 0 if it needs full speed.
double matching_pace(const Shape& shape, const MachineProfile& profile);

}  // namespace streamlap
