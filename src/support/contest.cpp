#include "streamlap/detail/support/contest.hpp"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace streamlap {
namespace {

// After each round, how much slower than the leader a contestant may be. The first is often cold.
constexpr std::array margins{1.6, 1.12, 1.06, 1.04, 1.03, 1.025, 1.02, 1.015, 1.015, 1.01, 1.01};

// Disturbances only ever add time, so of an even number this takes the lower.
double low_median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[(values.size() - 1) / 2];
}

}  // namespace

Contest::Contest(std::size_t contestants)
    : samples_(contestants), times_(contestants), left_(contestants) {
  std::iota(left_.begin(), left_.end(), 0);
}

std::optional<std::size_t> Contest::next() const {
  if (rounds_ == margins.size() || left_.size() <= (rounds_ == 0 ? 0U : 1U)) return std::nullopt;
  return left_[turn_];
}

void Contest::record(Microseconds time) {
  const std::size_t contestant = left_[turn_++];
  samples_[contestant].push_back(time.count());
  if (rounds_ == 0) times_[contestant] = time;
  if (turn_ == left_.size()) end_round();
}

void Contest::withdraw(std::size_t contestant) {
  times_[contestant].reset();
  const auto place = std::ranges::find(left_, contestant);
  if (place == left_.end()) return;
  if (place - left_.begin() < static_cast<std::ptrdiff_t>(turn_)) --turn_;
  left_.erase(place);
  if (turn_ != 0 && turn_ == left_.size()) end_round();
}

std::optional<std::size_t> Contest::leader() const {
  const auto fastest = std::ranges::min_element(
      times_, {}, [](const auto& time) { return time.value_or(Microseconds::max()); });
  if (fastest != times_.end() && *fastest) return fastest - times_.begin();
  return left_.empty() ? std::nullopt : std::optional(left_.front());
}

void Contest::end_round() {
  turn_ = 0;
  ++rounds_;
  score();
  const Microseconds limit = margins.at(rounds_ - 1) * times_[leader().value()].value();
  std::erase_if(left_, [&](std::size_t contestant) { return times_[contestant] > limit; });
  std::ranges::reverse(left_);
}

// Each time counts relative to the others of its round.
void Contest::score() {
  std::vector<double> levels;
  for (std::size_t round = 0; round < rounds_; ++round) {
    std::vector<double> times;
    times.reserve(left_.size());
    for (const std::size_t contestant : left_) times.push_back(samples_[contestant][round]);
    levels.push_back(low_median(times));
  }
  const auto best_left = [&] {
    return times_[std::ranges::min(left_, {}, [&](std::size_t one) { return times_[one]; })]
        .value();
  };
  const Microseconds before = best_left();
  for (const std::size_t contestant : left_) {
    std::vector<double> ratios(rounds_);
    std::ranges::transform(samples_[contestant], levels, ratios.begin(), std::divides());
    times_[contestant] = Microseconds(low_median(ratios) * low_median(levels));
  }
  // Those that are out keep their distance from the leader.
  const double drift = best_left() / before;
  for (std::size_t contestant = 0; contestant < times_.size(); ++contestant) {
    std::optional<Microseconds>& time = times_[contestant];
    if (time && std::ranges::find(left_, contestant) == left_.end()) *time *= drift;
  }
}

}  // namespace streamlap
