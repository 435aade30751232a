#pragma once

#include <optional>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// Simulates the plan. `kernel` is the whole problem's kernel time on resident data. Empty for what
// a profile does not describe: pageable host memory, and several devices.
std::optional<Microseconds> predict(const Plan& plan, const MachineProfile& profile,
                                    Microseconds kernel);

// The textbook's max(H + K/n + D/n, H/n + K + D/n, H/n + K/n + D), for comparison.
Microseconds closed_form(const Plan& plan, const MachineProfile& profile, Microseconds kernel);

}  // namespace streamlap
