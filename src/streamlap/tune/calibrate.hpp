#pragma once

#include "streamlap/plan/profile.hpp"

namespace streamlap {

// Measures the current device, in a fraction of a second, with 128 MiB each of pinned and of device
// memory.
MachineProfile calibrate();

}  // namespace streamlap
