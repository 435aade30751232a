#pragma once

#include <chrono>
#include <functional>

#include "streamlap/case.hpp"

namespace streamlap {

// Of a few microseconds of arithmetic that touches no memory.
Microseconds time_fixed_loop();

// Finds how far below its best the calling thread's core runs. Its other hardware thread or a power
// limit can slow it for tenths of a second, and CPU time does not show that.
class CoreGauge {
 public:
  explicit CoreGauge(std::function<Microseconds()> time_loop = time_fixed_loop,
                     Microseconds interval = std::chrono::milliseconds(1));

  // Between iterations. After the first, it samples only once in each `interval`.
  void sample();
  // The mean of the samples since the last call, over the fastest ever. There must be one.
  double take_slowdown();

 private:
  std::function<Microseconds()> time_loop_;
  Microseconds interval_;
  std::chrono::steady_clock::time_point sampled_;
  RunningMean recent_;
  Microseconds fastest_ = Microseconds::max();
};

}  // namespace streamlap
