#pragma once

#include "streamlap/profile.hpp"

namespace streamlap::testing {

// 1,000 bytes a microsecond each way, and nothing else costs time.
inline MachineProfile ideal_machine() { return {"ideal", 2, 1, 1, 1, 1, 1, 1, 1}; }

inline MachineProfile machine_with_overheads() {
  return {"with overheads", 3, 50, 50, 45, 45, 45, 45, 38, 2.5, 2.5, 0.5, 2, 1.5, 2, 3, 5};
}

}  // namespace streamlap::testing
