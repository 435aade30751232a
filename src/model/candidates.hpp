#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "streamlap/detail/model/rules_of_thumb.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

struct Candidate {
  Plan plan;
  Microseconds time{};  // predicted, or measured in a trial
};

// The schedules worth considering for pinned memory, fastest first by the model. `limits` gives the
// memory limit and the devices; on several devices the times rank plans and predict nothing.
std::vector<Candidate> rank_pinned_plans(const Shape& shape, const PlanSpec& limits,
                                         const MachineProfile& profile, Microseconds kernel,
                                         const Places& places = {});

// The pace at which a download takes as long as the upload beside it; 0 if it needs full speed.
double matching_pace(const Shape& shape, const MachineProfile& profile);

// The model's best few. Each kind of schedule keeps its best ones, since the model errs alike on
// plans of one kind.
std::vector<Candidate> shortlist(const std::vector<Candidate>& ranked);

// The plan with the fewest steps among those within `tolerance` (a fraction) of the fastest.
const Candidate& simplest_of_the_best(std::span<const Candidate> candidates, double tolerance);

}  // namespace streamlap
