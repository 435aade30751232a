#pragma once

#include "streamlap/detail/staging/vectorised.hpp"

namespace streamlap::testing {

// Those that this processor has. The best comes last, and stays.
void with_each_instruction_set(auto&& test) {
  for (int set = 0; set <= static_cast<int>(best_instruction_set()); ++set) {
    used_instruction_set = static_cast<InstructionSet>(set);
    test();
  }
}

}  // namespace streamlap::testing
