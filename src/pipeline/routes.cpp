// How the runtime chooses a run's plan, and makes sure that the launch can take it.
#include <algorithm>

#include <fmt/format.h>

#include "streamlap/detail/pipeline/runtime.hpp"
#include "streamlap/detail/plan/outline.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

// A check makes the host wait, so it is put off for this many frames whose inputs are on their way.
constexpr std::size_t max_deferred_checks = 64;
constexpr std::size_t max_blank_runs = 64;
// Larger runs are divided on constant inputs too, with a check each.
constexpr std::size_t max_blank_undivided = gibi;

bool has_floating_reduction(const Shape& shape, const CheckRules& rules) {
  return std::ranges::any_of(shape.arrays, [&](const Array& array) {
    const bool reduces =
        array.role == Role::partial || (array.role == Role::state && rules.ignores_offset);
    return reduces && array.number != Number::exact;
  });
}

}  // namespace

bool Runtime::Route::divides() const { return first->chunks.front().count < first->shape.items; }
bool Runtime::Route::maps() const { return row_of(spec.schedule).maps; }

Subject Runtime::subject_of(const Run& run) const {
  return {declared_.front().shape, run.job.arrays, run.places,
          run.job.launch,          make_state_,    limits_};
}

void Runtime::make_ready(Run& run) {
  if (std::exchange(run.is_ready, true)) return;
  // A sample's kernels must not meet a frame's either.
  frames_.finish_all();
  frames_.require_inputs(uses_);
  synchronize_stream(run.after);
}

Runtime::Route Runtime::choose(Run& run) {
  Declared& known = declared();
  run.is_checked = false;
  if (!options_.compares_outputs) return tuned_route(run);
  if (const auto parameter = run.job.writable_parameter) {
    const std::string reason =
        fmt::format("the launch could write through its parameter {}", *parameter + 1);
    warn(reason +
         ", so it is called once a run, and nothing overlaps. If it only reads, make that a "
         "pointer to const.");
    return undivided_route(run, reason);
  }
  if (!samples_) samples_.emplace();
  if (!known.check) known.check.emplace(*samples_, front_.rules);
  if (known.indivisible.empty() && !known.check->has_surveyed()) {
    make_ready(run);
    if (const std::string fault = known.check->survey(subject_of(run)); !fault.empty())
      give_up_dividing(fault);
  }
  while (known.indivisible.empty()) {
    Route route = tuned_route(run);
    if (check_route(run, route)) return route;
  }
  return undivided_route(run, known.indivisible);
}

std::optional<Piece> Runtime::find_varied(Run& run, std::size_t edge, bool in_any_case) {
  Declared& known = declared();
  if (known.blank_runs_left != 0 && !in_any_case) {
    --known.blank_runs_left;
    return std::nullopt;
  }
  make_ready(run);
  const std::optional<Piece> varied = known.check.value().find_varied(subject_of(run), edge);
  known.blank_runs = varied ? 0 : std::min(max_blank_runs, (2 * known.blank_runs) + 1);
  known.blank_runs_left = known.blank_runs / 2;
  return varied;
}

bool Runtime::check_route(Run& run, Route& route) {
  // One chunk is what such a front end would be compared with.
  if (front_.refuses_undivided && !route.divides() && !route.maps()) return true;
  Declared& known = declared();
  OutputCheck& check = known.check.value();
  const Subject subject = subject_of(run);
  if (route.maps() && known.mapping_fault && !known.mapping_fault->empty()) {
    if (route.choice->tuner.drop(route.candidate, *known.mapping_fault)) return false;
    throw Unsupported(*known.mapping_fault);
  }
  const bool lacks_proof =
      (route.divides() && !check.is_proven()) || (route.maps() && !known.mapping_fault);
  // A check makes frames wait for each other, which no length hides.
  const bool is_single = run.frames_in_flight == 1;
  bool is_due = check.is_due(is_single && route.divides());
  if (is_due && !is_single && !run.is_ready && !(run.earlier.empty() && is_idle(run.after)))
    is_due = ++known.deferred_checks > max_deferred_checks;
  if (!lacks_proof && !is_due) return true;

  const std::size_t edge = check.pick_edge(*route.first);
  const std::optional<Piece> varied = find_varied(run, edge, is_due);
  // Constant inputs prove nothing.
  const std::size_t max_undivided = std::min(max_blank_undivided, limits_.device_memory / 2);
  if (!varied && lacks_proof && bytes_in(known.shape, known.shape.items) <= max_undivided) {
    route = undivided_route(run, "its inputs are constant");
    if (!is_due) return true;
  }
  make_ready(run);
  known.deferred_checks = 0;
  const Piece items = varied.value_or(check.items_around(subject, edge));
  if (const std::string fault = check.check(subject, items); !fault.empty()) {
    give_up_dividing(fault);
    return false;
  }
  run.is_checked = true;
  if (route.maps() && !known.mapping_fault) {
    // A timing must never refuse the caller's own plan.
    known.mapping_fault = check.mapping_fault(subject, items, options_.plan.has_value());
    return known.mapping_fault->empty();
  }
  return true;
}

void Runtime::give_up_dividing(const std::string& fault) {
  if (front_.refuses_undivided) throw LaunchFault(fault);
  declared().indivisible = fault;
  warn(fmt::format(
      "{}. The launch depends on where chunks end, so it runs in one chunk, and nothing "
      "overlaps. If only its rounding does, give a tolerance.",
      fault));
}

Runtime::Route Runtime::tuned_route(Run& run) {
  const Declared& known = declared();
  const Shape& shape = known.shape;
  run.window = window_items(run);
  const bool is_whole = run.window == shape.items;
  Choice& choice = choices_.find(
      {.shape = &shape,
       .places = &run.places,
       .items = run.window,
       .limits = limits_,
       .frames_in_flight = run.frames_in_flight,
       .launch_cost = known.check ? known.check->launch_cost() : Microseconds{},
       .may_map = shape.mappable && known.check,
       // Frames in flight may share an input, which only one can register.
       .may_register = options_.may_register && run.frames_in_flight == 1 && is_whole &&
                       std::ranges::none_of(run.job.arrays, &HostArray::layout),
       .fixes_chunks =
           (known.check && known.check->rounds()) || has_floating_reduction(shape, front_.rules),
       .may_enlarge_chunks = !front_.rules.ignores_offset || !works_in_place(shape, run.job.arrays),
       .profile = front_.profile ? &*front_.profile : nullptr},
      longest().items);
  const std::size_t bytes = bytes_in(shape, run.window);
  const double ratio = static_cast<double>(bytes) / static_cast<double>(choice.traffic);
  for (bool has_measured = false;;) {
    const std::size_t candidate = choice.tuner.next();
    Route route{options_.plan ? *options_.plan : scaled(choice.tuner.spec(candidate), ratio),
                &choice, candidate,
                ratio * static_cast<double>(shape.items) / static_cast<double>(run.window)};
    route.spec = within_limits(route.spec, bytes);
    try {
      if ((route.spec.replay || row_of(route.spec.schedule).replays) && !shape.replayable)
        throw Unsupported("a graph needs the option `replayable`, and a run without parameters");
      route.first =
          choices_.plan(shape, route.spec, run.places, is_whole ? Piece{} : Piece{0, run.window});
      return route;
    } catch (const Unsupported& reason) {
      // Memory may have come free since the limit was set.
      if (!std::exchange(has_measured, true) && is_short_of_memory_) {
        fit_free_memory(SIZE_MAX);
      } else if (!choice.tuner.drop(candidate, reason.what())) {
        throw;
      }
    }
  }
}

Runtime::Route Runtime::undivided_route(Run& run, const std::string& reason) {
  const Shape& shape = declared().shape;
  run.window = shape.items;
  const bool is_pinned = main_memory(shape, run.places) == Memory::pinned;
  // It may take all frames' shares of the memory.
  Route route{{.memory = is_pinned ? Memory::pinned : Memory::staged,
               .device_memory = options_.device_memory,
               .pinned_memory = limits_.pinned_memory}};
  route.first = choices_.plan(shape, route.spec, run.places, {});
  if (route.divides())
    throw Unsupported("the run does not fit the device memory in one chunk, and " + reason);
  return route;
}

PlanSpec Runtime::within_limits(PlanSpec spec, std::size_t bytes) const {
  // Beyond this, chunks go round a few slots, which leaves the device's memory to the program.
  constexpr std::size_t max_resident = 128 * mebi;
  spec = with_limits(spec, limits_);
  spec.uploads_ahead |= longest().waits_on_host;
  if (bytes > max_resident && spec.slots == 0 && !row_of(spec.schedule).tapers)
    spec.slots = bytes / std::max<std::size_t>(1, spec.chunks) > max_resident / 4 ? 4 : 8;
  return spec;
}

// Shared arrays go up again with each window, which must not show.
std::size_t Runtime::window_items(const Run& run) const {
  constexpr std::size_t times_the_shared = 64;
  constexpr std::size_t chunks_under_a_limit = 1024;
  const Shape& shape = declared_.front().shape;
  std::size_t bytes =
      std::min(options_.window_bytes, limits_.device_memory / 8 * chunks_under_a_limit);
  for (const Array& array : shape.arrays) {
    // Nothing would bring these from one window to the next.
    if (array.role == Role::carried || (array.role == Role::partial && run.totals.empty()))
      return shape.items;
    if (stays_resident(array.role)) bytes = std::max(bytes, times_the_shared * array.bytes);
  }
  const std::size_t windows =
      ((bytes_in(shape, shape.items) - 1) / std::max<std::size_t>(bytes, 1)) + 1;
  // Chunks then begin as aligned as they would in one plan.
  const std::size_t items = ((shape.items - 1) / windows) + 1;
  const std::size_t aligned = items > array_alignment ? aligned_size(items) : items;
  return std::min(shape.items, batches_in(shape, aligned) * shape.batch);
}

Plan Runtime::best_plan() const {
  const Plan& latest = *latest_.first;
  const Choice* choice = latest_.choice;
  if (choice == nullptr ||
      (choice->tuner.leader() == latest_.candidate && latest.window.count == 0))
    return latest;
  const std::size_t bytes = bytes_in(latest.shape, latest.shape.items);
  const double ratio = static_cast<double>(bytes) / static_cast<double>(choice->traffic);
  return make_plan(latest.shape,
                   within_limits(scaled(choice->tuner.spec(choice->tuner.leader()), ratio), bytes),
                   latest.places);
}

const TuneReport& Runtime::report() {
  if (!latest_.first) return report_;
  report_ = {latest_.first->spec};
  if (const Choice* choice = latest_.choice) {
    report_.loaded = choice->loaded;
    report_.trials = choice->tuner.trials();
    if (const std::size_t leader = choice->tuner.leader(); leader != latest_.candidate)
      report_.chosen = choice->tuner.spec(leader);
  } else if (const std::string& fault = declared().indivisible; !fault.empty()) {
    report_.trials.push_back(
        {.spec = {.schedule = Schedule::depth, .chunks = 2}, .dropped = fault, .wrong = true});
  }
  return report_;
}

}  // namespace streamlap
