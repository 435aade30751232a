#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

// Finds the fastest of several contestants. They are timed in rounds, so that a drifting PCIe rate
// favours nobody, and those that are clearly beaten drop out. Trials may be far apart in time.
class Contest {
 public:
  explicit Contest(std::size_t contestants);

  // Whom to time now. Empty once one is left, or when more rounds would tell little.
  [[nodiscard]] std::optional<std::size_t> next() const;
  void record(Microseconds time);
  // For one that cannot run.
  void withdraw(std::size_t contestant);

  // On a common scale; empty for one that was never timed, or has withdrawn.
  [[nodiscard]] std::optional<Microseconds> time_of(std::size_t contestant) const {
    return times_[contestant];
  }
  // The fastest so far, or before any trial the first. Empty if all have withdrawn.
  [[nodiscard]] std::optional<std::size_t> leader() const;

 private:
  void end_round();
  void score();

  std::vector<std::vector<double>> samples_;
  std::vector<std::optional<Microseconds>> times_;
  std::vector<std::size_t> left_;
  std::size_t turn_ = 0;
  std::size_t rounds_ = 0;
};

}  // namespace streamlap
