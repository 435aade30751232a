#include "streamlap/detail/model/candidates.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "streamlap/detail/model/model.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t textbook_streams = 4;
constexpr std::size_t shortlisted_of_a_kind = 2;
// A plan predicted to be this much slower than the best is past the model's error.
constexpr double hopeless = 1.2;
// The calls alone of a chunk take longer than this many bytes do on any link.
constexpr std::size_t least_chunk_traffic = 32 * kibi;
// Ahead of the upload, so that a download that is held up once catches up.
constexpr double pace_to_spare = 1.08;

std::vector<PlanSpec> specs_of(const ScheduleRow& row, const Shape& shape, const PlanSpec& limits,
                               double pace) {
  std::vector<PlanSpec> specs;
  const std::size_t most =
      std::max<std::size_t>(2, (bytes_up(shape) + bytes_down(shape)) / least_chunk_traffic);
  for (const std::size_t chunks : row.tuned_chunks) {
    if (chunks > most) break;
    const std::size_t in_turn = row.maps ? 1 : textbook_streams;
    PlanSpec spec{.schedule = row.schedule,
                  .memory = row.maps ? Memory::mapped : Memory::pinned,
                  .streams = row.streams == StreamUse::by_stage ? engine_streams : in_turn,
                  .chunks = std::max(chunks, limits.devices),
                  .devices = limits.devices,
                  .device_memory = limits.device_memory,
                  .download_gbps = pace};
    for (const Taper taper : row.tapers ? std::vector{Taper::falling, Taper::rising, Taper::peaked}
                                        : std::vector{Taper::even}) {
      spec.taper = taper;
      specs.push_back(spec);
    }
    if (row.maps) specs.emplace_back(spec).replay = true;
  }
  std::erase_if(specs, [&](const PlanSpec& spec) {
    return !unsuitable(shape, spec).empty() || ((spec.replay || row.replays) && !shape.replayable);
  });
  return specs;
}

// The model knows least of kernels on the link: not how often a workload reads mapped memory, nor
// how they fare beside each other.
bool is_uncertain(const Plan& plan) {
  const ScheduleRow& row = row_of(plan.spec.schedule);
  return row.maps || row.downloads == Mover::kernel;
}

}  // namespace

double matching_pace(const Shape& shape, const MachineProfile& profile) {
  if (bytes_up(shape) == 0 || bytes_down(shape) == 0) return 0;
  const double ratio =
      static_cast<double>(bytes_down(shape)) / static_cast<double>(bytes_up(shape));
  const double pace = pace_to_spare * std::max(profile.h2d_gbps, profile.mapped_h2d_gbps) * ratio;
  if (pace >= profile.mapped_d2h_gbps) {
    // The link cannot carry both at that rate, so each gets its share of what it can.
    const double share = pace_to_spare * profile.paced_total_gbps * ratio / (1 + ratio);
    return share < profile.mapped_d2h_gbps ? share : 0;
  }
  // Of a download that is far shorter, even bursts do no harm.
  constexpr double least_share = 0.05;
  return pace > least_share * profile.mapped_d2h_gbps ? pace : 0;
}

std::vector<Candidate> rank_pinned_plans(const Shape& shape, const PlanSpec& limits,
                                         const MachineProfile& profile, Microseconds kernel,
                                         const Places& places) {
  std::vector<Candidate> ranked;
  // Small problems and memory limits turn different specs into one plan.
  std::set<std::string> seen;
  for (const ScheduleRow& row : schedule_table()) {
    for (PlanSpec spec : specs_of(row, shape, limits, matching_pace(shape, profile))) {
      Plan plan = make_plan(shape, spec, places);
      const bool lost_its_taper = row.tapers && plan.spec.taper == Taper::even;
      if (lost_its_taper || !seen.insert(describe(plan.spec)).second) continue;
      spec.devices = 1;
      const auto time =
          predict(plan.spec.devices == 1 ? plan : make_plan(shape, spec, places), profile, kernel);
      ranked.push_back({std::move(plan), time.value_or(Microseconds::max())});
    }
  }
  std::ranges::stable_sort(ranked, {}, &Candidate::time);
  return ranked;
}

std::vector<Candidate> shortlist(const std::vector<Candidate>& ranked) {
  std::vector<Candidate> few;
  std::map<Schedule, std::size_t> taken;
  Microseconds best_certain = Microseconds::max();
  for (const Candidate& candidate : ranked) {
    const bool uncertain = is_uncertain(candidate.plan);
    if (!uncertain) best_certain = std::min(best_certain, candidate.time);
    std::size_t& of_its_kind = taken[candidate.plan.spec.schedule];
    const bool promising = candidate.time / hopeless <= best_certain;
    if (promising ? of_its_kind < shortlisted_of_a_kind : uncertain && of_its_kind == 0) {
      ++of_its_kind;
      few.push_back(candidate);
    }
  }
  return few;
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
