#include "tests/fake_gpu/work_queue.hpp"

#include <algorithm>
#include <thread>
#include <utility>

namespace fake_gpu {
namespace {

void demand(const OperationPtr& last) {
  for (std::vector<Operation*> open{last.get()}; !open.empty();) {
    Operation* operation = open.back();
    open.pop_back();
    if (operation == nullptr || std::exchange(operation->demanded, true)) continue;
    for (const OperationPtr& earlier : operation->after) open.push_back(earlier.get());
  }
}

}  // namespace

void WorkQueue::restart(std::uint64_t seed, bool eager, std::mutex& mutex) {
  random_.seed(seed);
  eager_ = eager;
  dropping_ = false;
  if (!eager || std::exchange(has_thread_, true)) return;
  std::thread([this, &mutex] {
    for (Lock lock(mutex);;) {
      wakes_thread_.wait(lock, [this] { return eager_ && unfinished_ != 0; });
      if (!run_one(lock, false)) pause(lock);
    }
  }).detach();
}

OperationPtr WorkQueue::submit(Work work, const std::vector<OperationPtr>& after) {
  auto operation = std::make_shared<Operation>();
  operation->work = std::move(work);
  for (const OperationPtr& earlier : after) {
    if (is_done(earlier)) continue;
    operation->after.push_back(earlier);
    earlier->followers.push_back(operation);
  }
  operation->unmet = operation->after.size();
  if (operation->unmet == 0) runnable_.push_back(operation);
  ++unfinished_;
  if (eager_) wakes_thread_.notify_one();
  return operation;
}

// NOLINTBEGIN(*-unnecessary-value-param): the caller's pointer may change while the lock is open
void WorkQueue::wait(Lock& lock, OperationPtr awaited) {
  demand(awaited);
  while (!is_done(awaited)) {
    if (!run_towards_demand(lock)) pause(lock);
  }
}

bool WorkQueue::query(Lock& lock, OperationPtr awaited) {
  if (eager_) return is_done(awaited);
  demand(awaited);
  std::size_t steps = toss() ? unfinished_ : random_() % 3;
  while (steps > 0 && !is_done(awaited) && run_towards_demand(lock)) --steps;
  return is_done(awaited);
}
// NOLINTEND(*-unnecessary-value-param)

void WorkQueue::wait_for_all(Lock& lock) {
  while (unfinished_ != 0) {
    if (!run_one(lock, false)) pause(lock);
  }
}

// A spinning kernel may be waiting for work that the host has not asked for.
bool WorkQueue::run_towards_demand(Lock& lock) {
  return run_one(lock, true) || (running_ == 0 && run_one(lock, false));
}

bool WorkQueue::run_one(Lock& lock, bool only_demanded) {
  std::ranges::shuffle(runnable_, random_);
  const auto chosen = std::ranges::find_if(runnable_, [&](const OperationPtr& operation) {
    return (operation->demanded || !only_demanded) &&
           (dropping_ || !operation->work.ready || operation->work.ready());
  });
  if (chosen == runnable_.end()) return false;
  const OperationPtr operation = std::move(*chosen);
  runnable_.erase(chosen);

  Work work = std::exchange(operation->work, {});
  if (work.body) {
    const bool runs = !dropping_ && (!work.valid || work.valid());
    ++running_;
    lock.unlock();
    if (runs) work.body();
    work = {};
    lock.lock();
    --running_;
  }
  operation->done = true;
  operation->ended = std::chrono::steady_clock::now();
  operation->after.clear();
  for (OperationPtr& follower : std::exchange(operation->followers, {})) {
    if (--follower->unmet == 0) runnable_.push_back(std::move(follower));
  }
  --unfinished_;
  changed_.notify_all();
  return true;
}

// With a time-out, since nothing announces that a spinning kernel has become ready.
void WorkQueue::pause(Lock& lock) { changed_.wait_for(lock, std::chrono::microseconds(100)); }

}  // namespace fake_gpu
