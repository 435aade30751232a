#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "streamlap/executor.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// Measures the current device, in about half a second, with 128 MiB each of pinned and of device
// memory.
MachineProfile calibrate();

struct TuneOptions {
  std::optional<MachineProfile> profile;  // without one, the machine is calibrated first
  std::vector<int> devices;               // empty for the current one
  std::size_t device_memory = 0;          // the most a plan may take on each; 0 for what is free
};

// Tries the model's best plans and returns the simplest that is within noise of the fastest. It
// writes only to scratch copies of the outputs and never calls `finish`. The plan suits any arrays
// of this shape in the same kind of memory: all pinned, or ordinary.
Plan tune(Workload& workload, const HostArrays& arrays, const TuneOptions& options = {});

// The same choice, overwriting the outputs. `memory` is `pinned`, `staged` for staged plans only,
// or `pageable` for every way of handling ordinary memory.
Plan tune_in_place(Workload& workload, const HostArrays& arrays, Memory memory,
                   const TuneOptions& options);

}  // namespace streamlap
