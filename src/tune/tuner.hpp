#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/detail/support/contest.hpp"
#include "streamlap/tune.hpp"

namespace streamlap {

// Chooses among plans by timing the caller's own runs, so no launch is made for its sake. A trial
// is a few runs in a row of one candidate. Between trials, runs take the leader. If the winner
// becomes far slower, as when others begin to share the GPU, the contest is held again.
class Tuner {
 public:
  // Trials pause while they have lost more than a quarter of all the runs' time, or than `budget`
  // plus 2% of it. With a budget of 0 there are none. A `hurried` tuner never pauses.
  Tuner(const std::vector<PlanSpec>& specs, Microseconds budget, std::size_t frames_in_flight,
        bool hurried);

  // The candidate for the coming run.
  std::size_t next();
  // `size` is the run's, as a share of that which the specs were made for.
  void record(std::size_t candidate, Microseconds time, double size);
  // False for the last one, which stays.
  bool drop(std::size_t candidate, std::string reason);

  [[nodiscard]] const PlanSpec& spec(std::size_t candidate) const {
    return trials_[candidate].spec;
  }
  [[nodiscard]] std::size_t leader() const { return contest_.leader().value(); }
  [[nodiscard]] bool has_run() const { return all_runs_ > Microseconds::zero(); }
  // Trials have found the best. Without them, a tuner is settled but has no winner.
  [[nodiscard]] bool has_winner() const { return trials_.size() == 1 || !contest_.next(); }
  [[nodiscard]] bool settled() const { return has_winner() || budget_ <= Microseconds::zero(); }
  [[nodiscard]] std::vector<Trial> trials() const;

 private:
  void watch_winner(Microseconds time, double size);
  [[nodiscard]] bool counts(Microseconds time) const;

  std::vector<Trial> trials_;
  std::vector<bool> has_run_;
  Contest contest_;
  Microseconds budget_;
  std::size_t frames_in_flight_;
  bool hurried_;
  Microseconds all_runs_{};
  Microseconds lost_{};
  // The winner's latest runs in a row that were far slower than its trials.
  std::size_t slow_runs_ = 0;
  Microseconds slow_time_{};

  std::optional<std::size_t> on_trial_;
  std::size_t trial_runs_ = 0;
  Microseconds trial_time_{};
  std::vector<Microseconds> samples_;
};

}  // namespace streamlap
