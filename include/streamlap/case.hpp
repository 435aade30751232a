#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

// What a case reports beside its time. Each member is the column of its name in docs/results.md;
// leave empty what was not measured.
struct Figures {
  using Number = std::optional<double>;

  Number streams, chunks, bytes_h2d, bytes_d2h;
  Number event_us, link_floor_us, kernel_alone_us, floor_us, efficiency, serial_us, speedup;
  Number h2d_busy_us, kernel_busy_us, d2h_busy_us, copy_compute_us, compute_overlap, overlap;
  Number verified;
  Number predicted_us, closed_form_us, against_best;
  Number registers, shared_static_bytes, shared_dynamic_bytes, occupancy;
  Number timer_error_us;
  Number bytes_per_second, items_per_second;
  Number bound_us, bound_efficiency;
  Number compute_speed;
  Number cpu_cores, wall_us, core_slowdown;  // the runner sets these
  std::string limit;
  std::string label;
  std::vector<std::string> warnings;
  std::string overlap_note;
  std::string kernel_times_us;

  void set_floor(Microseconds floor, Microseconds time) {
    floor_us = floor.count();
    efficiency = floor / time;
  }
  void set_bound(Microseconds bound, Microseconds time) {
    bound_us = bound.count();
    bound_efficiency = bound / time;
  }
  void set_serial(Microseconds serial, Microseconds time) {
    serial_us = serial.count();
    speedup = serial / time;
  }
};

inline double per_second(std::size_t amount, Microseconds time) {
  return static_cast<double>(amount) / std::chrono::duration<double>(time).count();
}

// What a case measures: the parts of its name, each of which is also a column. Those that are empty
// do not apply, and are left out of the name.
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

// A case that is set up and warm. The runner calls `prepare` and `iterate` in turn, then
// `conclude`, and may do all that many times, always from one thread. Any of them may throw, as
// `Case` says.
class Measurement {
 public:
  virtual ~Measurement() = default;

  // Untimed, before each iteration. `last` marks the one whose output will be verified.
  virtual void prepare(bool /*last*/) {}
  // In place of `prepare(false)` where only the time counts, so it need not sample a floor.
  virtual void prepare_for_time_only() { prepare(false); }
  // Does the work once, and returns how long it took.
  virtual Microseconds iterate() = 0;
  // Verifies, and reports on the iterations since the previous call. `mean` is their time, without
  // the trial rounds in which Google Benchmark finds their number.
  virtual Figures conclude(Microseconds mean) = 0;
};

// How `--check-races` runs a pipeline: as it is, with delays in its streams, or with every launch
// blocking.
enum class RacePass : std::uint8_t { normal, delayed, serialised };

// One benchmark: a row of the results for each repetition. Making one must not use the GPU, since
// cases are also listed without one. Its functions throw `Unsupported` for the row to be skipped,
// and anything else for it to fail; the other cases still run.
struct Case {
  CaseId id;
  // Only one measurement lives at a time. With interleaved repetitions, a case is set up for each.
  std::function<std::unique_ptr<Measurement>()> set_up;
  // For a case whose reading says nothing of how long it takes, which a minimum time cannot pace.
  std::optional<int> iterations;
  // In place of the usual default, when `--benchmark_min_time` is not given.
  std::optional<double> default_seconds;
  // Runs and verifies. A case without it is left out of `--check-races`.
  std::function<void(RacePass)> rerun;
  // Left out of the default run. A filter that matches it selects it, and so does `--sweep full`.
  bool on_request = false;
  // Optional: a slow part of the set-up that times nothing, such as pinning and filling memory.
  // `streamlap versus` has both builds do it at once. `set_up` must also work without it.
  std::function<void()> load;
};

// The mean of what is sampled beside the timed iterations.
class RunningMean {
 public:
  void add(Microseconds sample) {
    sum_ += sample;
    ++count_;
  }
  [[nodiscard]] bool empty() const { return count_ == 0; }
  // Starts afresh. There must be a sample.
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
