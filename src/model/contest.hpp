#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

// Times one contestant once. Empty if it cannot run.
using ContestTimer = std::function<std::optional<Microseconds>(std::size_t)>;

// Times the contestants in rounds, so that a drifting link favours nobody, and stops timing those
// that are clearly beaten. It ends when one is left, when more rounds would tell little, or when
// `out_of_time`. Returns each one's time, on a common scale; empty for those never timed.
std::vector<std::optional<Microseconds>> hold_contest(std::size_t contestants,
                                                      const ContestTimer& timer,
                                                      const std::function<bool()>& out_of_time);

}  // namespace streamlap
