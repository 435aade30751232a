#include "streamlap/detail/staging/threads.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <utility>

#include <fmt/format.h>
#include <pthread.h>

#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// This many saturate a socket's memory.
constexpr std::size_t max_threads = 16;
// Longer than the largest slot takes to cross PCIe 5.
constexpr std::chrono::microseconds awake_for_the_gpu = 150us;
constexpr auto yield_after = 30us;
constexpr auto watch_every = 50us;

std::size_t limit_from_environment() {
  const char* text = std::getenv("STREAMLAP_THREADS");
  try {
    return text == nullptr || *text == '\0' ? max_threads : parse_count(text);
  } catch (const UsageError& error) {
    throw UsageError(fmt::format("STREAMLAP_THREADS: {}", error.what()));
  }
}

std::atomic<std::size_t> limit_by_call = 0;

}  // namespace

std::size_t staging_threads() {
  static const std::size_t usual = limit_from_environment();
  static const std::size_t cores = usable_cores();
  const std::size_t asked = limit_by_call;
  return std::min(asked != 0 ? asked : usual, cores);
}

void limit_staging_threads(std::size_t threads) { limit_by_call = threads; }

StagingThreads::StagingThreads(std::span<const std::atomic<Ring*>> rings, Cores preferred)
    : rings_(rings), preferred_(std::move(preferred)) {}

StagingThreads::~StagingThreads() {
  {
    const std::scoped_lock lock(mutex_);
    for (std::jthread& thread : threads_) thread.request_stop();
  }
  called_.notify_all();
}

void StagingThreads::wake(std::size_t wanted) {
  // Work goes on when no caller waits, so even one core has a thread.
  const std::size_t limit = std::max<std::size_t>(1, staging_threads() - 1);
  if (limit != limit_) limit_ = limit;
  // A read-modify-write, so that a thread that goes to sleep sees the slots or is seen.
  const std::size_t awake = awake_.fetch_add(0);
  // Each sleeper costs its waker several microseconds, so the first one wakes the others.
  if (awake < std::min(wanted, limit)) relayed_ = std::min(wanted, limit);
  if (awake == 0) rouse(1);
}

void StagingThreads::rouse(std::size_t wanted) {
  std::unique_lock lock(mutex_);
  if (awake_ >= wanted || (!threads_.empty() && threads_.front().get_stop_token().stop_requested()))
    return;
  const std::size_t sleepers = std::min(wanted, threads_.size()) - awake_;
  calls_ += sleepers;
  awake_ += sleepers;
  const bool all = awake_ == threads_.size();
  for (; threads_.size() < wanted; ++awake_) {
    threads_.emplace_back(
        [this, number = threads_.size()](const std::stop_token& stop) { serve(number, stop); });
  }
  lock.unlock();
  if (all) return called_.notify_all();
  for (std::size_t call = 0; call < sleepers; ++call) called_.notify_one();
}

Ring* StagingThreads::work_once() {
  for (Ring* ring : rings_) {
    if (ring == nullptr) break;
    if (ring->work()) return ring;
  }
  return nullptr;
}

bool StagingThreads::has_slots() const {
  return std::ranges::any_of(rings_,
                             [](const Ring* ring) { return ring != nullptr && !ring->idle(); });
}

std::uint64_t StagingThreads::all_slots() const {
  std::uint64_t slots = 0;
  for (const Ring* ring : rings_) {
    if (ring == nullptr) break;
    slots += ring->published();
  }
  return slots;
}

void StagingThreads::serve(std::size_t number, const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "streamlap");
  // Further threads would share cores, which is worse than remote memory.
  const CoreScope near(number < preferred_.size() ? preferred_ : Cores{});
  auto worked = Clock::now();
  std::uint64_t seen_slots = 0;
  while (!stop.stop_requested()) {
    const std::size_t awake = awake_;
    const std::size_t limit = limit_;
    if (awake > limit) {
      sleep(stop);
    } else if (relayed_ != 0) {
      rouse(relayed_.exchange(0));
    } else if (const Ring* ring = work_once()) {
      if (const std::size_t more = awake < limit ? ring->backlog(2 * limit) / 2 : 0; more > awake)
        rouse(more);
      worked = Clock::now();
    } else {
      const auto now = Clock::now();
      // While callers keep adding slots, a thread that has won no piece is still wanted.
      if (const std::uint64_t slots = all_slots(); std::exchange(seen_slots, slots) != slots)
        worked = now;
      const auto idle = now - worked;
      if (idle > (has_slots() ? awake_for_the_gpu : awake_between_calls)) {
        sleep(stop);
        worked = Clock::now();
      }
      idle > yield_after ? std::this_thread::yield() : relax_cpu();
    }
  }
}

void StagingThreads::sleep(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  --awake_;
  const auto has_work = [](const Ring* ring) { return ring != nullptr && ring->has_work(); };
  while (calls_ == 0 && !stop.stop_requested()) {
    if (awake_ != 0 || has_watcher_ || !has_slots()) {
      called_.wait(lock);
      continue;
    }
    if (std::ranges::any_of(rings_, has_work)) {
      ++awake_;
      return;
    }
    has_watcher_ = true;
    called_.wait_for(lock, watch_every);
    has_watcher_ = false;
  }
  calls_ -= std::min<std::size_t>(calls_, 1);
}

}  // namespace streamlap
