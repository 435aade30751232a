#include "streamlap/tune.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/execute/resident.hpp"
#include "streamlap/detail/model/candidates.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

constexpr Microseconds time_a_trial{4000};
constexpr std::size_t most_runs_a_trial = 61;
constexpr int rounds = 3;
constexpr double beaten = 1.08;
constexpr std::size_t finalists = 3;
constexpr double noise = 0.003;
constexpr std::size_t registered_chunks = 8;

bool lives_pinned(const HostArray& array) { return is_pinned(array.data()); }

std::vector<Candidate> pinned_candidates(const Workload& workload, const HostArrays& arrays,
                                         const PlanSpec& limits, const TuneOptions& options) {
  const Microseconds kernel = resident_kernel_time(
      workload, arrays, limits.device_memory,
      [](cudaStream_t stream, const Enqueue& enqueue) { return event_time(stream, enqueue); });
  return shortlist(rank_pinned_plans(workload.shape(), limits,
                                     options.profile ? *options.profile : calibrate(), kernel));
}

std::vector<Candidate> ordinary_candidates(const Shape& shape, const HostArrays& arrays,
                                           Memory memory, const PlanSpec& limits) {
  std::vector<PlanSpec> specs = staged_specs(shape, limits, usable_cores());
  if (memory != Memory::staged) {
    specs.push_back({.memory = Memory::pageable, .device_memory = limits.device_memory});
    if (std::ranges::none_of(arrays, lives_pinned)) {
      specs.push_back({.schedule = Schedule::engines,
                       .memory = Memory::registered,
                       .chunks = registered_chunks,
                       .devices = limits.devices,
                       .device_memory = limits.device_memory});
    }
  }
  std::vector<Candidate> candidates;
  for (const PlanSpec& spec : specs) {
    Plan plan = make_plan(shape, spec);
    const auto same = [&](const Candidate& other) { return other.plan.spec == plan.spec; };
    if (std::ranges::none_of(candidates, same)) candidates.push_back({std::move(plan)});
  }
  return candidates;
}

// Only one executor lives at a time, so tuning needs no more device memory than the plan will.
Microseconds trial(Workload& workload, const Plan& plan, const HostArrays& arrays,
                   const TuneOptions& options) {
  Executor executor(workload, plan, {.devices = options.devices});
  const auto run = [&] {
    return host_time([&] {
      executor.issue(arrays);
      executor.wait();
    });
  };
  // The first run also captures and loads, so where runs are long, the second one is the trial.
  if (run() > time_a_trial) {
    if (const Microseconds second = run(); second > time_a_trial) return second;
  }
  return median(sample_briefly(run, time_a_trial, most_runs_a_trial));
}

}  // namespace

Plan tune_in_place(Workload& workload, const HostArrays& arrays, Memory memory,
                   const TuneOptions& options) {
  const NvtxRange range("tuning");
  const DeviceScope scope(options.devices.empty() ? current_device() : options.devices.front());
  const PlanSpec limits{.devices = std::max<std::size_t>(1, options.devices.size()),
                        .device_memory = device_memory_or_most(options.device_memory)};
  std::vector<Candidate> candidates =
      starts_pinned(memory) ? pinned_candidates(workload, arrays, limits, options)
                            : ordinary_candidates(workload.shape(), arrays, memory, limits);
  for (const Candidate& candidate : candidates) check_plan(candidate.plan);

  // Rounds, so that a drifting link favours nobody. Each drops the slower half. A candidate is
  // judged by its best round, since disturbances only ever add time.
  for (int round = 0; round < rounds && candidates.size() > 1; ++round) {
    for (Candidate& candidate : candidates) {
      const Microseconds time = trial(workload, candidate.plan, arrays, options);
      candidate.time = round == 0 ? time : std::min(candidate.time, time);
    }
    std::ranges::sort(candidates, {}, &Candidate::time);
    std::erase_if(candidates, [limit = beaten * candidates.front().time](
                                  const Candidate& candidate) { return candidate.time > limit; });
    candidates.resize(
        std::min(candidates.size(), std::max(finalists, (candidates.size() + 1) / 2)));
  }
  return simplest_of_the_best(candidates, noise).plan;
}

Plan tune(Workload& workload, const HostArrays& arrays, const TuneOptions& options) {
  const Shape shape = workload.shape();
  validate(shape);
  require_match(shape, arrays);
  const bool pinned = std::ranges::all_of(arrays, lives_pinned);

  HostArrays scratch = arrays;
  std::vector<PinnedBuffer<std::byte>> pinned_copies;
  std::vector<std::vector<std::byte>> ordinary_copies;
  const std::vector<Array> declared = callers_arrays(shape);
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    if (!comes_down(declared[index].role)) continue;
    const std::size_t bytes = arrays[index].bytes();
    scratch[index] = lives_pinned(arrays[index]) ? HostArray(pinned_copies.emplace_back(bytes))
                                                 : HostArray(ordinary_copies.emplace_back(bytes));
    parallel_copy(scratch[index].as<std::byte>(), arrays[index].as<std::byte>());
  }
  return tune_in_place(workload, scratch, pinned ? Memory::pinned : Memory::pageable, options);
}

}  // namespace streamlap
