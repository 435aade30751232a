#include "streamlap/detail/tune/tuner.hpp"

#include <algorithm>
#include <tuple>

#include <fmt/format.h>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/model/contest.hpp"
#include "streamlap/detail/model/saved_choices.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/tune/specs_to_try.hpp"
#include "streamlap/detail/tune/trial_runs.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr double noise = 0.003;

// Plans that ask the same of a workload are right or wrong together.
auto demands_of(const Plan& plan) {
  const ScheduleRow& row = row_of(plan.spec.schedule);
  return std::tuple(plan.chunks.size() > 1, row.maps, plan.spec.replay,
                    plan.workers > 1 && row.streams != StreamUse::by_thread);
}

// After a fault in a kernel, every call fails, and no other plan can be tried.
bool context_is_lost() {
  const bool lost = cudaStreamSynchronize(cudaStreamPerThread) != cudaSuccess;
  forget_old_error();
  return lost;
}

class Tuner {
 public:
  Tuner(const Workload& workload, const HostArrays& arrays, const TuneRequest& request,
        const TuneOptions& options)
      : workload_(&workload),
        arrays_(&arrays),
        request_(&request),
        options_(&options),
        shape_(workload.shape()),
        limits_{.devices = std::max<std::size_t>(1, options.devices.size()),
                .device_memory = options.device_memory,
                .pinned_memory = options.pinned_memory},
        start_(std::chrono::steady_clock::now()) {}

  Choice choose() {
    const std::optional<Choice> saved = options_->saved_choices.empty()
                                            ? std::nullopt
                                            : load_choice(options_->saved_choices, key());
    const std::vector<PlanSpec> specs = saved ? std::vector<PlanSpec>{} : candidates();
    runs_ = std::make_unique<TrialRuns>(*workload_, shape_, *arrays_, *options_,
                                        request_->frames_in_flight);
    try {
      const Choice choice = choose_among(saved, specs);
      runs_->restore();
      if (options_->report != nullptr) *options_->report = report(choice);
      return choice;
    } catch (...) {
      if (!context_is_lost()) runs_->restore();
      throw;
    }
  }

 private:
  struct Entry {
    Trial trial;
    TrialRuns::SharedPlan plan;
    bool checked = false;

    [[nodiscard]] bool eligible() const { return trial.dropped.empty(); }
  };

  Choice choose_among(const std::optional<Choice>& saved, std::vector<PlanSpec> specs) {
    PlanSpec serial = limits_;
    serial.memory = starts_pinned(request_->placement.memory) ? Memory::pinned : Memory::pageable;
    reference_ =
        std::make_shared<const Plan>(make_plan(shape_, serial, request_->placement.places));
    runs_->run_reference(reference_);

    if (saved) {
      Choice limited = *saved;
      limited.spec.devices = limits_.devices;
      limited.spec.device_memory = limits_.device_memory;
      limited.spec.pinned_memory = limits_.pinned_memory;
      Entry& entry = enter(spec_for_length(limited, shape_, request_->threads));
      check(entry);
      loaded_ = entry.eligible();
      if (loaded_) return limited;
      runs_->restore();
      specs = candidates();
    }
    for (const PlanSpec& spec : specs) enter(spec);
    hold_trials();
    const Entry* winner = checked_winner();
    Choice choice{winner != nullptr ? winner->trial.spec : serial, shape_.items};
    choice.divisible = divisible();
    warn_of_wrong_plans();
    if (!options_->saved_choices.empty() && !any_wrong()) save(choice);
    return choice;
  }

  [[nodiscard]] std::string key() const {
    Shape longest = shape_;
    longest.items = request_->longest;
    const Placement& placement = request_->placement;
    return fmt::format(
        "{} x {}; {}; {} memory, mappable {:d}, registering {:d}; {} threads, {} in flight",
        limits_.devices, device_properties().name, describe(longest, placement.places),
        name_of(placement.memory), placement.mappable, options_->may_register, request_->threads,
        request_->frames_in_flight);
  }

  void save(const Choice& choice) const try {
    save_choice(options_->saved_choices, key(), choice);
  } catch (const UsageError& error) {
    warn(error.what());
  }

  [[nodiscard]] std::vector<PlanSpec> candidates() const {
    return specs_to_try(*workload_, *arrays_, *request_, *options_, limits_);
  }

  Entry& enter(const PlanSpec& spec) {
    Entry entry{.trial = {.spec = spec}};
    try {
      if (spec.memory == Memory::mapped && !request_->placement.mappable) {
        throw Unsupported("the arrays overlap or are misaligned, so the kernel needs copies");
      }
      entry.plan =
          std::make_shared<const Plan>(make_plan(shape_, spec, request_->placement.places));
    } catch (const std::exception& error) {
      entry.trial.dropped = error.what();
      return entries_.emplace_back(std::move(entry));
    }
    // Small problems and memory limits turn different specs into one plan.
    const auto twin = std::ranges::find_if(entries_, [&](const Entry& other) {
      return other.plan && other.plan->spec == entry.plan->spec;
    });
    return twin != entries_.end() ? *twin : entries_.emplace_back(std::move(entry));
  }

  static void attempt(Entry& entry, const std::function<void()>& action) try {
    if (entry.eligible()) action();
  } catch (const std::exception& error) {
    if (context_is_lost()) {
      throw CudaError(cudaStreamSynchronize(cudaStreamPerThread),
                      "trying " + describe(entry.plan->spec));
    }
    entry.trial.dropped = error.what();
  }

  void check(Entry& entry) {
    attempt(entry, [&] {
      check_plan(*entry.plan);
      if (options_->compares_outputs) entry.trial.dropped = runs_->difference(entry.plan);
      entry.trial.wrong = !entry.eligible();
      entry.checked = true;
    });
    if (!entry.trial.wrong) return;
    // Where chunks matter to the result, a plan that passed may have done so by luck.
    for (Entry& other : entries_) {
      if (!other.eligible()) continue;
      const bool both_chunked = entry.plan->chunks.size() > 1 && other.plan->chunks.size() > 1;
      if (both_chunked || demands_of(*other.plan) == demands_of(*entry.plan)) {
        other.trial.dropped = "a plan of its kind gave a wrong output";
      }
    }
  }

  [[nodiscard]] bool kind_is_checked(const Entry& entry) const {
    return std::ranges::any_of(entries_, [&](const Entry& other) {
      return other.checked && demands_of(*other.plan) == demands_of(*entry.plan);
    });
  }

  void hold_trials() {
    const auto timer = [&](std::size_t index) {
      Entry& entry = entries_[index];
      if (entry.eligible() && !kind_is_checked(entry)) check(entry);
      std::optional<Microseconds> time;
      attempt(entry, [&] { time = runs_->time(entry.plan); });
      return time;
    };
    const auto out_of_time = [&] {
      return std::chrono::steady_clock::now() - start_ > options_->time_budget;
    };
    for (std::size_t index = 0;
         const auto& time : hold_contest(entries_.size(), timer, out_of_time)) {
      Entry& entry = entries_[index++];
      entry.trial.time = time;
      if (!time && entry.eligible())
        entry.trial.dropped = "the time budget ran out before its trial";
    }
  }

  const Entry* checked_winner() {
    while (true) {
      Microseconds fastest = Microseconds::max();
      for (const Entry& entry : entries_) {
        if (entry.eligible()) fastest = std::min(fastest, entry.trial.time.value_or(fastest));
      }
      if (fastest == Microseconds::max()) return nullptr;
      Entry& winner = *std::ranges::min_element(entries_, {}, [&](const Entry& entry) {
        const bool close = entry.eligible() && entry.trial.time <= (1 + noise) * fastest;
        return std::tuple(!close, close ? entry.plan->steps.size() : 0, entry.trial.spec.replay,
                          entry.trial.time);
      });
      if (!winner.checked) check(winner);
      if (winner.eligible()) return &winner;
    }
  }

  [[nodiscard]] bool any_wrong() const {
    return std::ranges::any_of(entries_, [](const Entry& entry) { return entry.trial.wrong; });
  }

  // Longer runs will need chunks, even if none won here.
  bool divisible() {
    const auto passed = [](const Entry& entry) {
      return entry.checked && !entry.trial.wrong && entry.plan->chunks.size() > 1;
    };
    const auto failed = [](const Entry& entry) {
      return entry.trial.wrong && entry.plan->chunks.size() > 1;
    };
    if (std::ranges::none_of(entries_, passed) && std::ranges::none_of(entries_, failed) &&
        shape_.items > 1) {
      PlanSpec halves = reference_->spec;
      halves.schedule = Schedule::depth;
      halves.chunks = std::max<std::size_t>(2, halves.chunks);
      check(enter(halves));
    }
    return std::ranges::any_of(entries_, passed) && std::ranges::none_of(entries_, failed);
  }

  void warn_of_wrong_plans() {
    const auto wrong =
        std::ranges::find_if(entries_, [](const Entry& entry) { return entry.trial.wrong; });
    if (wrong == entries_.end()) return;
    const bool repeatable = runs_->difference(reference_).empty();
    warn(fmt::format(
        "with the plan '{}', {}. {} Plans of that kind are not used.", describe(wrong->plan->spec),
        wrong->trial.dropped,
        repeatable ? "The launch depends on where chunks end or on the kind of memory; if only its "
                     "rounding does, give a tolerance."
                   : "Two serial runs differ too; if only their rounding does, give a tolerance."));
  }

  [[nodiscard]] TuneReport report(const Choice& choice) const {
    const PlanSpec chosen = spec_for_length(choice, shape_, request_->threads);
    TuneReport made{outline_plan(shape_, chosen, request_->placement.places).spec, loaded_};
    for (const Entry& entry : entries_) {
      Trial& trial = made.trials.emplace_back(entry.trial);
      if (entry.plan) trial.spec = entry.plan->spec;
    }
    return made;
  }

  const Workload* workload_;
  const HostArrays* arrays_;
  const TuneRequest* request_;
  const TuneOptions* options_;
  Shape shape_;
  PlanSpec limits_;
  std::chrono::steady_clock::time_point start_;
  std::unique_ptr<TrialRuns> runs_;
  TrialRuns::SharedPlan reference_;
  std::vector<Entry> entries_;
  bool loaded_ = false;
};

void validate(const Shape& shape, const std::optional<Tolerance>& tolerance) {
  if (!tolerance) return;
  if (!(tolerance->absolute >= 0 && tolerance->relative >= 0)) {  // NOLINT(*-boolean-expr): NaN
    throw std::invalid_argument("a tolerance is negative or not a number");
  }
  const auto is_floating_output = [](const Array& array) {
    return is_written(array.role) && array.number != Number::exact;
  };
  if (std::ranges::none_of(shape.arrays, is_floating_output)) {
    throw std::invalid_argument(
        "there is a tolerance, and no output declares a floating-point Number");
  }
}

}  // namespace

Choice choose_plan(const Workload& workload, const HostArrays& arrays, const TuneRequest& request,
                   const TuneOptions& options) {
  const NvtxRange range("tuning");
  validate(workload.shape(), options.tolerance);
  forget_old_error();
  return Tuner(workload, arrays, request, options).choose();
}

}  // namespace streamlap
