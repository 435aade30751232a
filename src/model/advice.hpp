#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/profile.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

struct Traffic {
  std::size_t bytes_up = 0;
  std::size_t bytes_down = 0;
  Microseconds kernel{};
};

// Every time here is a prediction.
struct Advice {
  PlanSpec spec;
  Microseconds predicted{};
  Microseconds serial{};
  std::string_view limit;
  // Set if mapped memory would be faster, which holds only for a kernel that touches each byte
  // once.
  std::optional<Microseconds> mapped;
};

// For work that divides freely, in pinned memory.
Advice advise(const Traffic& traffic, const MachineProfile& profile);

}  // namespace streamlap
