#include "streamlap/detail/model/candidates.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <tuple>

#include "streamlap/detail/model/model.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::array<std::size_t, 13> chunk_counts{2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128};
constexpr std::size_t most_tapered_chunks = 24;
constexpr std::size_t textbook_streams = 4;
constexpr std::size_t shortlisted_of_a_kind = 3;
constexpr std::size_t most_shortlisted = 12;
// A plan predicted to be this much slower than the best is past the model's error.
constexpr double hopeless = 1.2;

std::vector<PlanSpec> pinned_specs(const PlanSpec& limits) {
  std::vector<PlanSpec> specs;
  const auto add = [&](Schedule schedule, std::size_t streams, std::size_t chunks) -> PlanSpec& {
    return specs.emplace_back(
        PlanSpec{.schedule = schedule,
                 .memory = schedule == Schedule::zero_copy ? Memory::mapped : Memory::pinned,
                 .streams = streams,
                 .chunks = std::max(chunks, limits.devices),
                 .devices = limits.devices,
                 .device_memory = limits.device_memory});
  };
  add(Schedule::serial, 1, 1);
  add(Schedule::zero_copy, 1, 1);
  add(Schedule::zero_copy, 1, 1).replay = true;
  for (const std::size_t chunks : chunk_counts) {
    add(Schedule::depth, textbook_streams, chunks);
    add(Schedule::engines, engine_streams, chunks);
    add(Schedule::graph, engine_streams, chunks);
    if (chunks > most_tapered_chunks) continue;
    for (const Taper taper : {Taper::falling, Taper::rising, Taper::peaked}) {
      add(Schedule::taper, engine_streams, chunks).taper = taper;
    }
  }
  return specs;
}

}  // namespace

std::vector<Candidate> rank_pinned_plans(const Shape& shape, const PlanSpec& limits,
                                         const MachineProfile& profile, Microseconds kernel) {
  std::vector<Candidate> ranked;
  // Small problems and memory limits turn different specs into one plan.
  std::set<std::string> seen;
  for (PlanSpec spec : pinned_specs(limits)) {
    if (!unsuitable(shape, spec).empty()) continue;
    Plan plan = make_plan(shape, spec);
    const bool lost_its_taper = spec.schedule == Schedule::taper && plan.spec.taper == Taper::even;
    if (lost_its_taper || !seen.insert(describe(plan.spec)).second) continue;
    spec.devices = 1;
    const auto time =
        predict(plan.spec.devices == 1 ? plan : make_plan(shape, spec), profile, kernel);
    ranked.push_back({std::move(plan), time.value_or(Microseconds::max())});
  }
  std::ranges::stable_sort(ranked, {}, &Candidate::time);
  return ranked;
}

std::vector<Candidate> shortlist(const std::vector<Candidate>& ranked) {
  std::vector<Candidate> few;
  std::map<Schedule, std::size_t> taken;
  // The model cannot know that a kernel reads mapped memory many times over, so a mapped plan must
  // never push out those that copy.
  Microseconds best_copying = Microseconds::max();
  for (const Candidate& candidate : ranked) {
    if (candidate.plan.spec.schedule != Schedule::zero_copy)
      best_copying = std::min(best_copying, candidate.time);
    if (candidate.time / hopeless > best_copying || few.size() == most_shortlisted) break;
    if (++taken[candidate.plan.spec.schedule] <= shortlisted_of_a_kind) few.push_back(candidate);
  }
  return few;
}

std::vector<PlanSpec> staged_specs(const Shape& shape, const PlanSpec& limits,
                                   std::size_t threads) {
  const std::size_t streams =
      std::clamp<std::size_t>(threads / limits.devices, 1, most_streams / 2);
  const std::size_t traffic = bytes_up(shape) + bytes_down(shape);
  std::vector<PlanSpec> specs;
  for (const std::size_t used : std::set{(streams + 1) / 2, ((3 * streams) + 3) / 4, streams}) {
    for (const std::size_t chunk_bytes : {3 * mebi / 2, 3 * mebi}) {
      specs.push_back({.schedule = Schedule::depth,
                       .memory = Memory::staged,
                       .streams = used,
                       .chunks = std::clamp<std::size_t>(traffic / chunk_bytes, 1, most_chunks),
                       .devices = limits.devices,
                       .device_memory = limits.device_memory});
    }
  }
  return specs;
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
