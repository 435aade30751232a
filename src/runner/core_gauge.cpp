#include "streamlap/detail/runner/core_gauge.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

// The steps are independent, so that the loop needs the execution units that hardware threads
// share. The empty assembly keeps the compiler from folding them.
Microseconds time_fixed_loop() {
  return host_time([] {
    auto [a, b, c, d, e, f] = std::array<unsigned, 6>{};
    for (unsigned step = 0; step < 4000; ++step) {
      a ^= step, b ^= step, c ^= step, d ^= step, e ^= step, f ^= step;
      asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f));
    }
  });
}

CoreGauge::CoreGauge(std::function<Microseconds()> time_loop, Microseconds interval)
    : time_loop_(std::move(time_loop)), interval_(interval) {}

void CoreGauge::sample() {
  const auto now = std::chrono::steady_clock::now();
  if (!recent_.empty() && now - sampled_ < interval_) return;
  sampled_ = now;
  // One interrupt would outweigh all the other samples of a short round.
  std::vector<Microseconds> times(5);
  std::ranges::generate(times, std::ref(time_loop_));
  const Microseconds time = median(std::move(times));
  recent_.add(time);
  fastest_ = std::min(fastest_, time);
}

double CoreGauge::take_slowdown() { return recent_.take() / fastest_; }

}  // namespace streamlap
