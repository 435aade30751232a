#pragma once

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "streamlap/detail/pipeline/choices.hpp"
#include "streamlap/detail/pipeline/frames.hpp"
#include "streamlap/detail/tune/output_check.hpp"

namespace streamlap {

// What front ends other than `Pipeline` set.
struct FrontEnd {
  CheckRules rules;                // its tolerance comes from the options
  bool refuses_undivided = false;  // throws `LaunchFault`, where a pipeline runs in one chunk
  bool hurried = false;            // tuning is all that the runs are for
  std::optional<MachineProfile> profile;
};

// What `Pipeline`, Python, `tune` and the suite all run on. It has `UntypedPipeline`'s rules. A job
// leaves out the partial arrays that have no `combine`, and may leave out all.
class Runtime {
 public:
  // `declare` has to come before any run.
  Runtime(PipelineOptions options, StateMaker make_state, FrontEnd front = {});
  ~Runtime();
  Runtime(const Runtime&) = delete;
  Runtime& operator=(const Runtime&) = delete;

  // The arrays of the runs from now on. Streams, memory and choices carry over. What checks have
  // shown holds only for launches with the same number.
  void declare(const Shape& longest, std::size_t launch = 0);

  // If it `is_ready`, the caller has waited for its inputs, and it follows no stream.
  Counts run(Job job, bool is_ready = false);
  Frame submit(Job job);
  void wait();

  [[nodiscard]] const Shape& longest() const { return declared_.front().longest; }
  // These speak of the latest run. The plan is the best so far, and the results those of `run`.
  [[nodiscard]] const TuneReport& report();
  [[nodiscard]] bool is_tuned() const {
    return latest_.choice == nullptr || latest_.choice->tuner.settled();
  }
  [[nodiscard]] Plan best_plan() const;
  [[nodiscard]] const Runner& latest_runner() const { return *latest_.runner; }

 private:
  using Clock = std::chrono::steady_clock;

  // A list of arrays, and what is known of the launch on them.
  struct Declared {
    std::size_t launch = 0;
    Shape longest;
    Shape shape;  // of the present run
    std::optional<OutputCheck> check;
    std::string indivisible;  // the reason
    std::optional<std::string> mapping_fault;
    std::size_t deferred_checks = 0;
    // While inputs are constant, ever more runs go undivided without a search for other items.
    std::size_t blank_runs = 0;
    std::size_t blank_runs_left = 0;
  };

  // A job that has been validated.
  struct Run {
    Job job;  // without the reductions' totals
    HostArrays totals;
    Places places;
    cudaStream_t after = nullptr;
    std::size_t frames_in_flight = 1;
    std::size_t window = 0;  // in items
    std::vector<SharedFrame> earlier;
    bool is_ready = false;  // the host has waited for `after` and `earlier`
    bool is_checked = false;
  };

  // How a run is to be made.
  struct Route {
    PlanSpec spec;
    Choice* choice = nullptr;  // null if the run has to stay undivided
    std::size_t candidate = 0;
    double size = 1;
    std::shared_ptr<const Plan> first;  // of the first window

    [[nodiscard]] bool divides() const;
    [[nodiscard]] bool maps() const;
  };

  Run validate(Job job);
  SharedFrame start(Run& run);
  SharedFrame attempt(Run& run, Runner& runner, const Route& route);
  void issue(Run& run, Runner& runner, const HostArrays& arrays);
  void record(const Route& route, Microseconds time);
  void count_for_checks(Microseconds time);

  Route choose(Run& run);
  Route tuned_route(Run& run);
  Route undivided_route(Run& run, const std::string& reason);
  // False if another has to be chosen. It may also replace the route by an undivided one.
  bool check_route(Run& run, Route& route);
  std::optional<Piece> find_varied(Run& run, std::size_t edge, bool in_any_case);
  void give_up_dividing(const std::string& fault);
  void make_ready(Run& run);
  [[nodiscard]] Subject subject_of(const Run& run) const;

  Context context();
  void fit_free_memory(std::size_t at_most);
  [[nodiscard]] PlanSpec within_limits(PlanSpec spec, std::size_t bytes) const;
  [[nodiscard]] std::size_t window_items(const Run& run) const;
  Declared& declared() { return declared_.front(); }

  PipelineOptions options_;
  StateMaker make_state_;
  FrontEnd front_;
  Context context_ = nullptr;
  PlanSpec limits_;
  bool is_short_of_memory_ = false;
  std::optional<SampleRuns> samples_;
  std::list<Declared> declared_;  // the present one first
  Choices choices_{options_, front_.hurried};
  std::vector<ArrayUse> uses_;
  std::vector<Event> launch_order_;  // for each device

  struct Latest : Route {
    Runner* runner = nullptr;
    std::optional<Clock::time_point> submitted;  // empty unless the next frame follows it directly
  } latest_;
  TuneReport report_;
  FramesInFlight frames_{options_.devices};
};

}  // namespace streamlap
