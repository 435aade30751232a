#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

struct Candidate {
  Plan plan;
  Microseconds time{};  // predicted
};

// The plans that the adviser considers for a shape that allows them all, fastest first.
std::vector<Candidate> rank_pinned_plans(const Shape& shape, const MachineProfile& profile,
                                         Microseconds kernel);

// The plan with the fewest steps among those within `tolerance` (a fraction) of the fastest.
const Candidate& simplest_of_the_best(std::span<const Candidate> candidates, double tolerance);

}  // namespace streamlap
