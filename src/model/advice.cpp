#include "streamlap/detail/model/advice.hpp"

#include <algorithm>

#include "streamlap/detail/model/candidates.hpp"
#include "streamlap/detail/model/limit.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t finest_division = 4096;
// A gain below this is within the model's error, and not worth rewriting a program for.
constexpr double worthwhile = 1.03;
constexpr double equally_good = 0.005;

Shape shape_of(const Traffic& traffic) {
  Shape shape{.items = finest_division, .replayable = true};
  for (const auto& [role, bytes] :
       {std::pair{Role::in, traffic.bytes_up}, std::pair{Role::out, traffic.bytes_down}}) {
    if (bytes > 0)
      shape.arrays.push_back({"data", role, (bytes + finest_division - 1) / finest_division});
  }
  return shape;
}

}  // namespace

Advice advise(const Traffic& traffic, const MachineProfile& profile) {
  const BusyTimes busy{Microseconds(transfer_us(traffic.bytes_up, profile.h2d_gbps)),
                       traffic.kernel,
                       Microseconds(transfer_us(traffic.bytes_down, profile.d2h_gbps))};
  if (traffic.bytes_up + traffic.bytes_down == 0) {
    if (traffic.kernel.count() == 0)
      throw UsageError("there is no work: all three amounts are zero");
    const Microseconds time =
        traffic.kernel + Microseconds(profile.launch_call_us + profile.round_trip_us);
    return {.predicted = time, .serial = time, .limit = limit_of(busy, time, false)};
  }

  std::vector<Candidate> ranked = rank_pinned_plans(shape_of(traffic), profile, traffic.kernel);
  const auto is = [](Schedule schedule) {
    return
        [schedule](const Candidate& candidate) { return candidate.plan.spec.schedule == schedule; };
  };
  const Microseconds mapped = std::ranges::find_if(ranked, is(Schedule::zero_copy))->time;
  // The advice is for a program that makes its own copy calls.
  std::erase_if(
      ranked, [](const Candidate& candidate) { return row_of(candidate.plan.spec.schedule).maps; });
  const Candidate& serial = *std::ranges::find_if(ranked, is(Schedule::serial));
  const Candidate& fastest = simplest_of_the_best(ranked, equally_good);
  const Candidate& chosen = serial.time > worthwhile * fastest.time ? fastest : serial;

  Advice advice{chosen.plan.spec, chosen.time, serial.time, limit_of(busy, chosen.time, false)};
  if (chosen.time > worthwhile * mapped) advice.mapped = mapped;
  return advice;
}

}  // namespace streamlap
