#pragma once

#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"

namespace streamlap {

// Prints a verdict for each case, and returns the exit status. CUDA reads `CUDA_LAUNCH_BLOCKING`
// once, so that pass runs in a child process: nothing may have used CUDA before this call.
int check_races(const std::vector<Case>& cases, Machine& machine);

}  // namespace streamlap
