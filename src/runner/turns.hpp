#pragma once

#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"

namespace streamlap {

// One side of `streamlap versus`: runs a few milliseconds of a case whenever standard input asks,
// and is idle in between, until that input ends. plots/streamlap/versus/turns.py gives the
// protocol. From this call on, whatever else the program prints goes to standard error.
void take_turns(const std::vector<Case>& cases, Machine& machine);

}  // namespace streamlap
