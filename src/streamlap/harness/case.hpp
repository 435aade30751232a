#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/harness/figures.hpp"
#include "streamlap/plan/time.hpp"

namespace streamlap {

// Parts that are empty do not apply, and are left out of the name.
struct CaseId {
  std::string family;
  std::string workload;
  std::string variant;
  std::string schedule;
  std::string memory;
  std::string dtype;
  std::optional<std::size_t> size;
  std::vector<std::string> axes;  // such as "radius:5"
  std::optional<std::size_t> streams;
  std::optional<std::size_t> chunks;

  [[nodiscard]] std::string name() const;
};

// A case, set up and warm. It lives through all its repetitions.
class Measurement {
 public:
  virtual ~Measurement() = default;

  // Untimed, before each iteration. `last` marks the one whose output will be verified.
  virtual void prepare(bool /*last*/) {}
  virtual Microseconds iterate() = 0;
  // Verifies, and reports on the iterations since the previous call.
  virtual Figures conclude(Microseconds mean) = 0;
};

enum class RacePass : std::uint8_t { normal, delayed, serialised };

// Making one touches no GPU. Its functions throw `Unsupported` to be skipped, and anything else to
// fail.
struct Case {
  CaseId id;
  std::function<std::unique_ptr<Measurement>()> set_up;
  // For a case whose reading says nothing of how long it takes, which a minimum time cannot pace.
  std::optional<int> iterations;
  // In place of the usual default, when `--benchmark_min_time` is not given.
  std::optional<double> default_seconds;
  // Pipelines only: runs and verifies.
  std::function<void(RacePass)> rerun;
};

// The mean of what is sampled beside the timed iterations.
class RunningMean {
 public:
  void add(Microseconds sample) {
    sum_ += sample;
    ++count_;
  }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  Microseconds take() {
    const Microseconds mean = sum_ / count_;
    *this = {};
    return mean;
  }

 private:
  Microseconds sum_{};
  double count_ = 0;
};

}  // namespace streamlap
