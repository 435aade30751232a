#include "streamlap/detail/tune/tuner.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;

constexpr Microseconds trial_length = 1500us;
constexpr std::size_t max_samples = 31;
// A plan's first run pins memory and loads kernels, which only a run this long hides.
constexpr Microseconds hides_first_use = 50ms;
constexpr double far_slower = 2;
constexpr std::size_t lasting_runs = 8;
constexpr Microseconds lasting_time = 10ms;
// If the caller sets the frames' pace, all plans take as long, and the first should stay.
constexpr double first_frames_bonus = 0.99;

}  // namespace

Tuner::Tuner(const std::vector<PlanSpec>& specs, Microseconds budget, std::size_t frames_in_flight,
             bool hurried)
    : has_run_(specs.size()),
      contest_(specs.size()),
      budget_(budget),
      frames_in_flight_(frames_in_flight),
      hurried_(hurried) {
  for (const PlanSpec& spec : specs) trials_.push_back({.spec = spec});
}

std::size_t Tuner::next() {
  const bool can_afford = hurried_ || lost_ <= std::min(all_runs_ / 4, budget_ + (all_runs_ / 50));
  if (!on_trial_ && can_afford && !settled()) {
    on_trial_ = contest_.next();
    trial_runs_ = 0;
    trial_time_ = {};
    samples_.clear();
  }
  return on_trial_.value_or(leader());
}

// A trial's first runs meet what the plan before has left in the caches and in flight.
bool Tuner::counts(Microseconds time) const {
  if (!has_run()) return false;
  if (frames_in_flight_ > 1) return trial_runs_ > frames_in_flight_;
  return trial_runs_ != 0 ||
         time > (has_run_[on_trial_.value()] ? 3 * trial_length : hides_first_use);
}

void Tuner::record(std::size_t candidate, Microseconds time, double size) {
  if (candidate == on_trial_) {
    if (counts(time)) {
      samples_.push_back(time / size);
      trial_time_ += time;
    }
    ++trial_runs_;
    if (const auto best = contest_.time_of(leader()); best && leader() != candidate)
      lost_ += time - std::min(time, *best * size);
  }
  has_run_[candidate] = true;
  if (!on_trial_ && has_winner()) watch_winner(time, size);
  all_runs_ += time;
  if (candidate != on_trial_ || samples_.empty()) return;

  if (frames_in_flight_ == 1) {
    if (trial_time_ < trial_length && samples_.size() < max_samples) return;
    contest_.record(median(samples_));
  } else {
    // Frames end in bunches, so only the mean over whole rounds of them says much.
    if (trial_time_ < trial_length || samples_.size() % (2 * frames_in_flight_) != 0) return;
    const Microseconds sum = std::reduce(samples_.begin(), samples_.end());
    contest_.record(sum / samples_.size() * (candidate == 0 ? first_frames_bonus : 1));
  }
  on_trial_.reset();
}

void Tuner::watch_winner(Microseconds time, double size) {
  const std::optional<Microseconds> usual = contest_.time_of(leader());
  const bool is_slow = usual && time > far_slower * size * *usual;
  slow_runs_ = is_slow ? slow_runs_ + 1 : 0;
  slow_time_ = is_slow ? slow_time_ + time : Microseconds{};
  if (slow_runs_ < lasting_runs || slow_time_ < lasting_time) return;
  slow_runs_ = 0;
  slow_time_ = {};
  contest_ = Contest(trials_.size());
  for (std::size_t candidate = 0; candidate < trials_.size(); ++candidate) {
    if (!trials_[candidate].dropped.empty()) contest_.withdraw(candidate);
  }
}

bool Tuner::drop(std::size_t candidate, std::string reason) {
  Contest without = contest_;
  without.withdraw(candidate);
  if (!without.leader()) return false;
  contest_ = std::move(without);
  trials_[candidate].dropped = std::move(reason);
  on_trial_.reset();
  return true;
}

std::vector<Trial> Tuner::trials() const {
  std::vector<Trial> trials = trials_;
  for (std::size_t index = 0; Trial& trial : trials) trial.time = contest_.time_of(index++);
  return trials;
}

}  // namespace streamlap
