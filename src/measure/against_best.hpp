#pragma once

#include <functional>
#include <optional>
#include <span>

#include "streamlap/units.hpp"

namespace streamlap {

// Runs once, and gives the time.
using TimedRun = std::function<Microseconds()>;

struct Rival {
  // Only one rival is set up at a time. One that throws `Unsupported` is left out.
  std::function<TimedRun()> set_up;
  // The best of each kind reaches the final. Plans that cross the link by different means can
  // change places from one moment to the next, and one short look would miss that.
  int kind = 0;
};

// The time of `own` over that of the best rival; empty if none can run. Every rival is screened
// beside `own`, the best few meet it in alternation, and the winner meets it afresh for about
// `budget`, so that the luck which made it the winner is not in the result.
std::optional<double> against_best(const TimedRun& own, std::span<const Rival> rivals,
                                   Microseconds budget);

}  // namespace streamlap
