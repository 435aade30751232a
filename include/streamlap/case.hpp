#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

// What a case reports beside its time. docs/results.md has the columns.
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
  std::string limit;
  std::string label;
  std::vector<std::string> warnings;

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

struct Counter {
  const char* name;
  Figures::Number Figures::* member;
};

// Numbers travel as Google Benchmark's counters, so that its JSON has them too.
inline constexpr std::array counters{
    Counter{"streams", &Figures::streams},
    Counter{"chunks", &Figures::chunks},
    Counter{"bytes_h2d", &Figures::bytes_h2d},
    Counter{"bytes_d2h", &Figures::bytes_d2h},
    Counter{"event_us", &Figures::event_us},
    Counter{"link_floor_us", &Figures::link_floor_us},
    Counter{"kernel_alone_us", &Figures::kernel_alone_us},
    Counter{"floor_us", &Figures::floor_us},
    Counter{"efficiency", &Figures::efficiency},
    Counter{"serial_us", &Figures::serial_us},
    Counter{"speedup", &Figures::speedup},
    Counter{"h2d_busy_us", &Figures::h2d_busy_us},
    Counter{"kernel_busy_us", &Figures::kernel_busy_us},
    Counter{"d2h_busy_us", &Figures::d2h_busy_us},
    Counter{"copy_compute_us", &Figures::copy_compute_us},
    Counter{"compute_overlap", &Figures::compute_overlap},
    Counter{"overlap", &Figures::overlap},
    Counter{"verified", &Figures::verified},
    Counter{"predicted_us", &Figures::predicted_us},
    Counter{"closed_form_us", &Figures::closed_form_us},
    Counter{"against_best", &Figures::against_best},
    Counter{"registers", &Figures::registers},
    Counter{"shared_static_bytes", &Figures::shared_static_bytes},
    Counter{"shared_dynamic_bytes", &Figures::shared_dynamic_bytes},
    Counter{"occupancy", &Figures::occupancy},
    Counter{"timer_error_us", &Figures::timer_error_us},
    Counter{"bytes_per_second", &Figures::bytes_per_second},
    Counter{"items_per_second", &Figures::items_per_second},
    Counter{"bound_us", &Figures::bound_us},
    Counter{"bound_efficiency", &Figures::bound_efficiency},
};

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
  // Left out of the default run. A filter that matches it selects it, and so does `--sweep full`.
  bool on_request = false;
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
