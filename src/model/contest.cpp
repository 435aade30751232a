#include "streamlap/detail/model/contest.hpp"

#include <algorithm>
#include <array>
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

class Contest {
 public:
  explicit Contest(std::size_t contestants)
      : samples_(contestants), times_(contestants), left_(contestants) {
    std::iota(left_.begin(), left_.end(), 0);
  }

  std::vector<std::optional<Microseconds>> hold(const ContestTimer& timer,
                                                const std::function<bool()>& out_of_time) {
    for (const double margin : margins) {
      if (!time_round(timer, out_of_time) || left_.empty()) break;
      ++rounds_;
      score();
      const Microseconds limit = margin * leading_time();
      std::erase_if(left_, [&](std::size_t index) { return times_[index] > limit; });
      if (left_.size() == 1) break;
      std::ranges::reverse(left_);
    }
    return times_;
  }

 private:
  // A later round that is cut short is not used. The first keeps those that it has timed.
  bool time_round(const ContestTimer& timer, const std::function<bool()>& out_of_time) {
    std::vector<std::size_t> timed;
    for (const std::size_t index : left_) {
      if ((rounds_ > 0 || !timed.empty()) && out_of_time()) {
        if (rounds_ > 0) return false;
        break;
      }
      if (const auto time = timer(index)) {
        samples_[index].push_back(time->count());
        timed.push_back(index);
      } else {
        times_[index].reset();
      }
    }
    left_ = timed;
    return true;
  }

  // Each time counts relative to the others of its round.
  void score() {
    std::vector<double> levels;
    for (std::size_t round = 0; round < rounds_; ++round) {
      std::vector<double> times;
      times.reserve(left_.size());
      for (const std::size_t index : left_) times.push_back(samples_[index][round]);
      levels.push_back(low_median(times));
    }
    const std::optional<Microseconds> leader_before = leader_;
    for (const std::size_t index : left_) {
      std::vector<double> ratios(rounds_);
      std::ranges::transform(samples_[index], levels, ratios.begin(), std::divides());
      times_[index] = Microseconds(low_median(ratios) * low_median(levels));
    }
    leader_ = leading_time();
    // Those that are out keep their distance from the leader.
    for (std::size_t index = 0; leader_before && index < times_.size(); ++index) {
      std::optional<Microseconds>& time = times_[index];
      if (time && std::ranges::find(left_, index) == left_.end())
        *time *= *leader_ / *leader_before;
    }
  }

  [[nodiscard]] Microseconds leading_time() const {
    Microseconds best = Microseconds::max();
    for (const std::size_t index : left_) best = std::min(best, times_[index].value_or(best));
    return best;
  }

  std::vector<std::vector<double>> samples_;
  std::vector<std::optional<Microseconds>> times_;
  std::vector<std::size_t> left_;
  std::optional<Microseconds> leader_;
  std::size_t rounds_ = 0;
};

}  // namespace

std::vector<std::optional<Microseconds>> hold_contest(std::size_t contestants,
                                                      const ContestTimer& timer,
                                                      const std::function<bool()>& out_of_time) {
  return Contest(contestants).hold(timer, out_of_time);
}

}  // namespace streamlap
