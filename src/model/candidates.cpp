#include "streamlap/detail/model/candidates.hpp"

#include <algorithm>
#include <set>
#include <tuple>

#include "streamlap/detail/model/model.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t textbook_streams = 4;
// The calls alone of a chunk take longer than this many bytes do on any link.
constexpr std::size_t least_chunk_traffic = 32 * kibi;

std::vector<PlanSpec> specs_of(const ScheduleRow& row, const Shape& shape) {
  std::vector<PlanSpec> specs;
  const std::size_t most = std::max<std::size_t>(2, traffic_of(shape) / least_chunk_traffic);
  for (const std::size_t chunks : row.advised_chunks) {
    if (chunks > most) break;
    const std::size_t in_turn = row.maps ? 1 : textbook_streams;
    PlanSpec spec{.schedule = row.schedule,
                  .memory = row.maps ? Memory::mapped : Memory::pinned,
                  .streams = row.streams == StreamUse::by_stage ? engine_streams : in_turn,
                  .chunks = chunks};
    for (const Taper taper : row.tapers ? std::vector{Taper::falling, Taper::rising, Taper::peaked}
                                        : std::vector{Taper::even}) {
      spec.taper = taper;
      specs.push_back(spec);
    }
    if (row.maps) specs.emplace_back(spec).replay = true;
  }
  return specs;
}

}  // namespace

std::vector<Candidate> rank_pinned_plans(const Shape& shape, const MachineProfile& profile,
                                         Microseconds kernel) {
  std::vector<Candidate> ranked;
  // Small problems turn different specs into one plan.
  std::set<std::string> seen;
  for (const ScheduleRow& row : schedule_table()) {
    for (const PlanSpec& spec : specs_of(row, shape)) {
      Plan plan = make_plan(shape, spec);
      if (!seen.insert(describe(plan.spec)).second) continue;
      const Microseconds time = predict(plan, profile, kernel).value();
      ranked.push_back({std::move(plan), time});
    }
  }
  std::ranges::stable_sort(ranked, {}, &Candidate::time);
  return ranked;
}

const Candidate& simplest_of_the_best(std::span<const Candidate> candidates, double tolerance) {
  const Microseconds limit =
      (1 + tolerance) * std::ranges::min_element(candidates, {}, &Candidate::time)->time;
  return *std::ranges::min_element(candidates, {}, [&](const Candidate& candidate) {
    return std::tuple(candidate.time > limit, candidate.plan.steps.size(),
                      candidate.plan.spec.replay, candidate.time);
  });
}

}  // namespace streamlap
