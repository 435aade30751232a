#include "streamlap/detail/pipeline/choices.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/tune/saved_choices.hpp"
#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr std::size_t max_plans = 24;
// A choice that was timed on this much holds for any longer run.
constexpr std::size_t long_enough = 64 * mebi;

int size_class(std::size_t bytes) { return static_cast<int>(std::bit_width(bytes)) / 2; }

// From -2, for next to no upload, to 2.
int direction_class(const Shape& shape) {
  const double ratio =
      static_cast<double>(bytes_up(shape) + 1) / static_cast<double>(bytes_down(shape) + 1);
  return static_cast<int>(std::clamp(std::round(std::log2(ratio)), -2.0, 2.0));
}

// As schema 1 has it, in which the kind of memory that most arrays are in has the place 0.
std::string saved_key(const Situation& situation, std::size_t longest_items, bool may_register) {
  Shape longest = *situation.shape;
  longest.items = longest_items;
  const Memory memory = main_memory(longest, *situation.places);
  Places places = *situation.places;
  for (auto place = places.begin(); const Array& array : longest.arrays) {
    const bool is_main = *place == (memory == Memory::pinned ? Place::pinned : Place::pageable);
    if (is_main || array.role == Role::partial ||
        (array.role == Role::packed && *place != Place::device))
      *place = Place::usual;
    ++place;
  }
  const std::size_t cores = usable_cores();
  const std::size_t frames =
      std::min(situation.frames_in_flight, memory == Memory::pinned ? SIZE_MAX : cores);
  return fmt::format(
      "{} x {}; {}; {} memory, mappable {:d}, registering {:d}; {} threads, {} in flight",
      situation.limits.devices, device_properties().name, describe(longest, places),
      name_of(memory), std::ranges::count(places, Place::copied) == 0, may_register,
      frames == 1 ? cores : std::max<std::size_t>(1, (cores - 1) / frames), frames);
}

}  // namespace

std::size_t bytes_in(const Shape& shape, std::size_t items) {
  return bytes_per_item(shape) * items;
}

// NOLINTNEXTLINE(*-exception-escape): `save` turns what it expects into a warning
Choices::~Choices() {
  for (auto& [key, choice] : choices_) save(choice);
}

Choice& Choices::find(const Situation& situation, std::size_t longest) {
  const Shape& shape = *situation.shape;
  const auto key = std::make_tuple(std::cref(*situation.places), situation.frames_in_flight,
                                   size_class(bytes_in(shape, situation.items)),
                                   direction_class(shape), shape.replayable, situation.fixes_chunks,
                                   situation.may_enlarge_chunks, situation.may_register);
  auto known = choices_.find(key);
  if (known == choices_.end()) known = choices_.emplace(key, make(situation, longest)).first;
  return known->second;
}

Choice Choices::make(const Situation& situation, std::size_t longest) {
  const Shape& shape = *situation.shape;
  const std::size_t traffic = bytes_in(shape, situation.items);
  if (options_->plan) return {Tuner({*options_->plan}, {}, 1, false), traffic, situation.items};

  std::string key;
  std::optional<SavedChoice> saved;
  if (!options_->saved_choices.empty()) {
    const std::string of_longest = saved_key(situation, longest, situation.may_register);
    const bool is_longest = size_class(traffic) == size_class(bytes_in(shape, longest));
    key =
        is_longest ? of_longest : fmt::format("{}; size class {}", of_longest, size_class(traffic));
    saved = load_choice(options_->saved_choices, key);
    if (!saved) saved = load_choice(options_->saved_choices, of_longest);
  }
  std::vector<PlanSpec> specs = candidate_specs(situation);
  if (saved) {
    const double ratio = static_cast<double>(situation.items) / static_cast<double>(saved->items);
    const bool suits =
        ratio >= 0.25 && (ratio <= 4 || bytes_in(shape, saved->items) >= long_enough);
    const PlanSpec spec = scaled(saved->spec, ratio);
    std::erase(specs, spec);
    // A saved plan that can no longer run leaves the others.
    if (suits) specs.insert(specs.begin(), spec);
    if (!suits) saved.reset();
  }
  const bool is_final = saved && saved->settled;
  return {Tuner(specs, is_final ? Microseconds{} : options_->time_budget,
                situation.frames_in_flight, hurried_),
          traffic,
          situation.items,
          key,
          saved.has_value(),
          is_final};
}

std::shared_ptr<const Plan> Choices::plan(const Shape& shape, const PlanSpec& spec,
                                          const Places& places, Piece window) {
  const auto known = std::ranges::find_if(plans_, [&](const MadePlan& made) {
    const Plan& plan = *made.plan;
    return made.asked == spec && plan.window.offset == window.offset &&
           plan.window.count == window.count && plan.places == places && plan.shape == shape;
  });
  if (known != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, known);
  } else {
    plans_.push_front({spec, std::make_shared<const Plan>(make_plan(shape, spec, places, window))});
    if (plans_.size() > max_plans) plans_.pop_back();
  }
  return plans_.front().plan;
}

void Choices::record(Choice& choice, std::size_t candidate, Microseconds time, double size) {
  const bool is_first = !choice.tuner.has_run();
  choice.tuner.record(candidate, time, size);
  if (is_first || choice.tuner.has_winner()) save(choice);
}

void Choices::save(Choice& choice) const try {
  if (choice.saved_key.empty() || choice.is_saved_for_good || !choice.tuner.has_run()) return;
  choice.is_saved_for_good = choice.tuner.has_winner();
  save_choice(options_->saved_choices, choice.saved_key,
              {choice.tuner.spec(choice.tuner.leader()), choice.items, choice.is_saved_for_good});
} catch (const UsageError& error) {
  warn(error.what());
}

}  // namespace streamlap
