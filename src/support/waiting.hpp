#pragma once

#include <chrono>
#include <thread>

namespace streamlap {

// Polls `ready` for at most `limit`, and says whether it came true. A short wait keeps the core,
// since waking takes longer than a small run does. A long one leaves it to others.
bool poll_for(std::chrono::microseconds limit, auto&& ready) {
  using namespace std::chrono_literals;
  if (ready()) return true;
  const auto start = std::chrono::steady_clock::now();
  while (!ready()) {
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > limit) return false;
    if (waited > 20us) std::this_thread::yield();
  }
  return true;
}

// Returns when `ready`. While that takes, it calls `now_and_then`, which may throw.
void poll_until(auto&& ready, auto&& now_and_then) {
  using namespace std::chrono_literals;
  constexpr int rounds_awake = 8;
  for (int round = 0; !poll_for(round < rounds_awake ? 500us : 0us, ready); ++round) {
    now_and_then();
    if (round >= rounds_awake) std::this_thread::sleep_for(50us);
  }
}

void poll_until(auto&& ready) {
  poll_until(ready, [] {});
}

}  // namespace streamlap
