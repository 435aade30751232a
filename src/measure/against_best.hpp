#pragma once

#include <functional>
#include <optional>
#include <span>

#include "streamlap/units.hpp"

namespace streamlap {

// Runs once, and gives the time.
using TimedRun = std::function<Microseconds()>;

// Sets a rival up. Only one is at a time, and one that throws `Unsupported` is left out.
using Rival = std::function<TimedRun()>;

// The time of `own` over that of the best rival; empty if none can run. The rivals hold a contest,
// in which each is timed beside `own`. The winner meets it afresh for about `budget`, so that the
// luck which made it the winner is not in the result.
std::optional<double> against_best(const TimedRun& own, std::span<const Rival> rivals,
                                   Microseconds budget);

}  // namespace streamlap
