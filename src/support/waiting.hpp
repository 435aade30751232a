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

void poll_until(auto&& ready) {
  using namespace std::chrono_literals;
  if (poll_for(4ms, ready)) return;
  while (!ready()) std::this_thread::sleep_for(50us);
}

}  // namespace streamlap
