#pragma once

#include <cstddef>
#include <deque>
#include <memory>

#include "streamlap/detail/execute/plan_runner.hpp"
#include "streamlap/detail/tune/outputs.hpp"

namespace streamlap {

// Runs the tuner's candidates, all on the same streams and memory. Only `time` leaves outputs that
// cannot be relied on.
class TrialRuns {
 public:
  using SharedPlan = std::shared_ptr<const Plan>;

  // With several frames in flight, a plan is timed by its throughput, on scratch outputs too.
  TrialRuns(const Workload& workload, const Shape& shape, const HostArrays& arrays,
            const TuneOptions& options, std::size_t frames_in_flight);

  void run_reference(const SharedPlan& plan);
  // How the plan's outputs differ from the reference's; empty if they do not.
  std::string difference(const SharedPlan& plan);
  Microseconds time(const SharedPlan& plan);

  // Gives back what the runs have overwritten and the caller still needs.
  void restore() const { check_.restore_all(); }

 private:
  const HostArrays& run_poisoned(const SharedPlan& plan);
  Microseconds time_a_frame();

  HostArrays arrays_;
  OutputCheck check_;
  std::deque<ScratchOutputs> scratch_;
  std::deque<PlanRunner> runners_;
  WorkerPool drivers_{1};
};

}  // namespace streamlap
