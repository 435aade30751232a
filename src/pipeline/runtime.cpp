// A run's way from its arguments to a runner. routes.cpp chooses and checks its plan.
#include "streamlap/detail/pipeline/runtime.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/execute/placement.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t max_frames_in_flight = 16;
constexpr std::size_t max_declared = 64;
constexpr std::size_t max_refusals = 16;

void require_sound(const Shape& shape, const PipelineOptions& options) {
  validate(shape);
  if (options.frames_in_flight == 0 || options.frames_in_flight > max_frames_in_flight) {
    throw std::invalid_argument(fmt::format("a pipeline has 1 to {} frames in flight, not {}",
                                            max_frames_in_flight, options.frames_in_flight));
  }
  const std::optional<Tolerance>& tolerance = options.tolerance;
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

// Takes the reductions' totals out of a job's arrays, if it has them.
HostArrays take_totals(const Shape& shape, HostArrays& arrays) {
  HostArrays totals;
  if (arrays.size() != shape.arrays.size()) return totals;
  for (auto given = arrays.begin(); const Array& array : shape.arrays) {
    if (array.role != Role::partial) {
      ++given;
      continue;
    }
    require_match({1, {{array.name, Role::out, array.bytes}}}, {*given});
    if (!given->is_contiguous())
      throw std::invalid_argument(fmt::format("reduction '{}' takes no view", array.name));
    totals.push_back(*given);
    given = arrays.erase(given);
  }
  return totals;
}

// The first array that is divided into chunks gives a run's length.
std::size_t length_of(const Shape& longest, const HostArrays& arrays) {
  auto given = arrays.begin();
  for (const Array& array : longest.arrays) {
    if (array.role == Role::partial || given == arrays.end()) continue;
    const std::size_t bytes = given++->bytes();
    if (!is_partitioned(array.role)) continue;
    if (bytes % array.bytes != 0) {
      throw std::invalid_argument(
          fmt::format("array '{}' has {} bytes, which is no whole number of items of {}",
                      array.name, bytes, array.bytes));
    }
    if (bytes / array.bytes <= longest.items) return bytes / array.bytes;
    throw std::invalid_argument(
        fmt::format("array '{}' has {} items, and the pipeline was declared for at most {}",
                    array.name, bytes / array.bytes, longest.items));
  }
  return longest.items;
}

// A run on a runner, one window after another.
class PendingRun : public PendingWork {
 public:
  PendingRun(Runner& runner, HostArrays totals) : runner_(&runner), totals_(std::move(totals)) {}

  // The launch's parameters may own memory that its kernels use.
  void keep(ChunkLaunch launch) { launch_ = std::move(launch); }

  // Ends the window that is on the runner.
  Counts finish() override {
    runner_->wait();
    auto total = totals_.begin();
    std::size_t packed = 0;
    for (auto result = runner_->results().begin();
         const Array& array : runner_->plan()->shape.arrays) {
      if (array.role == Role::packed) {
        counts_.resize(std::max(counts_.size(), packed + 1));
        counts_[packed++] += result->bytes() / array.value_bytes;
      } else if (array.role == Role::partial && !totals_.empty()) {
        combine_entries(array, *result, total++->data(), has_totals_);
      }
      ++result;
    }
    has_totals_ = true;
    return counts_;
  }

  [[nodiscard]] bool is_done() const override { return runner_->done(); }
  [[nodiscard]] bool ends_on_host() const override {
    return runner_->ends_on_host() || !totals_.empty();
  }
  void precede(cudaStream_t stream) override { runner_->precede(stream); }

 private:
  Runner* runner_;
  HostArrays totals_;
  ChunkLaunch launch_;
  Counts counts_;
  bool has_totals_ = false;
};

// For the next window, whose packed values follow those so far.
HostArrays after_counts(const Shape& shape, HostArrays arrays, const Counts& counts) {
  auto count = counts.begin();
  for (auto given = arrays.begin(); const Array& array : shape.arrays) {
    if (array.role == Role::packed)
      *given = given->part(*count++ * array.value_bytes, given->bytes());
    if (array.role != Role::partial) ++given;
  }
  return arrays;
}

}  // namespace

Runtime::Runtime(PipelineOptions options, StateMaker make_state, FrontEnd front)
    : options_(std::move(options)), make_state_(std::move(make_state)), front_(std::move(front)) {
  front_.rules.tolerance = options_.tolerance;
}

Runtime::~Runtime() {
  try {
    wait();
  } catch (const std::exception& error) {
    warn(fmt::format("a frame failed, and nobody waited for it: {}", error.what()));
  } catch (...) {
    warn("a frame failed, and nobody waited for it");
  }
}

void Runtime::declare(const Shape& longest, std::size_t launch) {
  const auto known = std::ranges::find_if(declared_, [&](const Declared& earlier) {
    return earlier.launch == launch && earlier.longest == longest;
  });
  if (known != declared_.end()) return declared_.splice(declared_.begin(), declared_, known);
  require_sound(longest, options_);
  declared_.push_front({launch, longest, longest});
  if (declared_.size() > max_declared) declared_.pop_back();
}

Context Runtime::context() {
  if (context_ == nullptr) {
    Context own =
        context_of(options_.devices.empty() ? current_device() : options_.devices.front());
    const ContextScope scope(own);
    fit_free_memory(SIZE_MAX);
    context_ = own;
  }
  return context_;
}

void Runtime::fit_free_memory(std::size_t at_most) {
  is_short_of_memory_ = at_most != SIZE_MAX;
  const std::size_t allowed =
      std::min(device_memory_or_most(options_.device_memory), device_memory_or_most(0));
  limits_ = {.devices = std::max<std::size_t>(1, options_.devices.size()),
             .device_memory = std::clamp<std::size_t>(allowed / options_.frames_in_flight, 1,
                                                      std::max<std::size_t>(1, at_most)),
             .pinned_memory = options_.pinned_memory / options_.frames_in_flight};
}

Runtime::Run Runtime::validate(Job job) {
  Shape& shape = declared().shape;
  Run run{.totals = take_totals(shape, job.arrays)};
  shape.items = length_of(longest(), job.arrays);
  shape.replayable = longest().replayable && !job.has_parameters;
  uses_.clear();
  for (auto given = job.arrays.begin(); const Array& array : shape.arrays) {
    if (array.role == Role::partial || given == job.arrays.end()) continue;
    // A packed output may be given more room than it can use.
    if (array.role == Role::packed)
      *given = given->first(std::min(given->bytes(), host_bytes(shape, array)));
    if (const ViewLayout* layout = given->layout(); layout != nullptr && layout->is_indexed())
      uses_.push_back({layout->index_bytes(), true, false});
    uses_.push_back({*given++, goes_up(array.role), is_written(array.role)});
  }
  require_match(shape, job.arrays);
  for (auto total = run.totals.begin(); const Array& array : shape.arrays) {
    if (array.role != Role::partial || run.totals.empty()) continue;
    if (shape.items == 0 || locate(*total, array.name) == Place::device) {
      throw std::invalid_argument(fmt::format(
          "reduction '{}' {}", array.name,
          shape.items == 0 ? "has no items to reduce"
                           : "is combined on the host, and its array is on the device"));
    }
    uses_.push_back({*total++, false, true});
  }
  run.job = std::move(job);
  return run;
}

Counts Runtime::run(Job job, bool is_ready) {
  Run run = validate(std::move(job));
  run.is_ready = is_ready;
  const CallersOrder order(context(), run.job.after.value_or(cudaStreamLegacy));
  run.after = order.stream();
  run.places = locate(declared().shape, run.job.arrays);
  return start(run)->wait();
}

Frame Runtime::submit(Job job) {
  Run run = validate(std::move(job));
  const CallersOrder order(context(), run.job.after.value_or(cudaStreamLegacy));
  run.after = order.stream();
  run.places = locate(declared().shape, run.job.arrays);
  run.frames_in_flight = options_.frames_in_flight;
  try {
    return Frame(start(run));
  } catch (...) {
    const auto failed = std::make_shared<FrameState>(std::current_exception());
    frames_.add_failed(failed, uses_);
    return Frame(failed);
  }
}

void Runtime::wait() {
  latest_.submitted.reset();
  frames_.wait();
}

SharedFrame Runtime::start(Run& run) {
  const Shape& shape = declared().shape;
  if (shape.items == 0) {
    return std::make_shared<FrameState>(
        Counts(std::ranges::count(shape.arrays, Role::packed, &Array::role)));
  }
  Runner& runner = frames_.next_runner(run.frames_in_flight);
  run.earlier = frames_.predecessors(uses_);
  frames_.require_inputs(uses_);
  forget_old_error();
  for (std::size_t refusals = 0;;) {
    const Route route = choose(run);
    try {
      runner.load(route.first, make_state_);
    } catch (const OutOfDeviceMemory&) {
      frames_.unload();
      if (++refusals > max_refusals) throw;
      fit_free_memory(route.first->arena_bytes / 4 * 3);
      continue;
    }
    // A trial must not fail a run that can still be made in another way.
    const bool can_repeat = options_.compares_outputs && !works_in_place(shape, run.job.arrays);
    try {
      if (SharedFrame frame = attempt(run, runner, route)) {
        frames_.add(frame, uses_);
        return frame;
      }
    } catch (const CudaError& error) {
      if (route.choice == nullptr || route.choice->tuner.leader() == route.candidate) throw;
      route.choice->tuner.drop(route.candidate, error.what());
      if (!can_repeat || context_is_lost()) throw;
    }
  }
}

void Runtime::issue(Run& run, Runner& runner, const HostArrays& arrays) {
  if (!run.is_ready) {
    runner.follow(run.after);
    for (const SharedFrame& frame : run.earlier)
      runner.follow([&](cudaStream_t first) { frame->precede(first); });
  }
  // Without state for each stream, the launch may have one workspace for all frames.
  const bool takes_turns = run.frames_in_flight > 1 && !make_state_;
  while (takes_turns && launch_order_.size() < limits_.devices) {
    const ContextScope scope(runner.resources().contexts[launch_order_.size()]);
    launch_order_.emplace_back();
  }
  runner.issue(arrays, run.places, run.job.launch,
               std::span(launch_order_).first(takes_turns ? limits_.devices : 0));
}

// Null if the run has to be made again.
SharedFrame Runtime::attempt(Run& run, Runner& runner, const Route& route) {
  const Shape& shape = declared().shape;
  const Clock::time_point start = Clock::now();
  // A frame takes as long as it is until the next one can begin.
  const Microseconds interval = start - latest_.submitted.value_or(start);
  if (latest_.submitted && !run.is_ready) record(latest_, interval);
  if (run.frames_in_flight > 1) count_for_checks(interval);
  latest_ = {route, &runner};

  auto pending = std::make_unique<PendingRun>(runner, run.totals);
  issue(run, runner, run.job.arrays);
  for (std::size_t offset = run.window; offset < shape.items; offset += run.window) {
    const Counts counts = pending->finish();
    run.is_ready = true;
    runner.load(choices_.plan(shape, route.spec, run.places,
                              {offset, std::min(run.window, shape.items - offset)}),
                make_state_);
    issue(run, runner, after_counts(shape, run.job.arrays, counts));
  }
  const bool confirms = run.is_checked && (route.divides() || route.maps());
  if (run.frames_in_flight > 1 && !confirms) {
    pending->keep(std::move(run.job.launch));
    latest_.submitted = start;
    // `cudaMemcpyAsync` may read pageable memory at once, whatever its stream waits for.
    return std::make_shared<FrameState>(std::move(pending),
                                        std::ranges::count(run.places, Place::pageable) != 0);
  }

  Counts counts = pending->finish();
  const Microseconds time = Clock::now() - start;
  if (const std::string fault = confirms ? declared().check.value().confirm(subject_of(run)) : "";
      !fault.empty()) {
    give_up_dividing(fault);
    if (!works_in_place(shape, run.job.arrays)) return nullptr;
    throw LaunchFault(
        fmt::format("{}, so this run's results are wrong; later runs are not divided", fault));
  }
  if (run.frames_in_flight == 1) {
    record(route, time);
    count_for_checks(time);
  }
  return std::make_shared<FrameState>(std::move(counts));
}

void Runtime::count_for_checks(Microseconds time) {
  if (std::optional<OutputCheck>& check = declared().check) check->count_run(time);
}

void Runtime::record(const Route& route, Microseconds time) {
  if (route.choice != nullptr) choices_.record(*route.choice, route.candidate, time, route.size);
}

}  // namespace streamlap
