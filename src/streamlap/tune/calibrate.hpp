#pragma once

#include "streamlap/plan/profile.hpp"

namespace streamlap {

// Measures the current device, in about half a second, with 128 MiB each of pinned and of device
// memory.
MachineProfile calibrate();

}  // namespace streamlap
