#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <random>
#include <vector>

namespace fake_gpu {

using Lock = std::unique_lock<std::mutex>;

struct Work {
  std::function<void()> body;   // runs without the lock
  std::function<bool()> ready;  // these two run with it
  std::function<bool()> valid;  // if not, the body is left out
};

struct Operation;
using OperationPtr = std::shared_ptr<Operation>;

struct Operation {
  Work work;
  std::vector<OperationPtr> after;
  std::vector<OperationPtr> followers;
  std::size_t unmet = 0;
  bool demanded = false;  // the host has waited or asked for it
  bool done = false;
  std::chrono::steady_clock::time_point ended;
};

inline bool is_done(const OperationPtr& operation) { return !operation || operation->done; }

// Runs operations in a random order that their dependencies allow. Callers hold the lock.
class WorkQueue {
 public:
  void restart(std::uint64_t seed, bool eager, std::mutex& mutex);

  OperationPtr submit(Work work, const std::vector<OperationPtr>& after);
  void wait(Lock& lock, OperationPtr awaited);
  // Makes progress towards `awaited`, without waiting. True if it is done.
  bool query(Lock& lock, OperationPtr awaited);
  // Runs any operation that can run.
  void advance(Lock& lock) { run_one(lock, false); }
  void wait_for_all(Lock& lock);
  // Until `restart`, operations end without running.
  void drop_work() { dropping_ = true; }

  [[nodiscard]] bool pending() const { return dropping_ ? running_ != 0 : unfinished_ != 0; }
  bool toss() { return random_() % 2 == 0; }

 private:
  bool run_one(Lock& lock, bool only_demanded);
  bool run_towards_demand(Lock& lock);
  void pause(Lock& lock);

  std::vector<OperationPtr> runnable_;
  std::size_t unfinished_ = 0;
  std::size_t running_ = 0;
  bool eager_ = false;
  bool dropping_ = false;
  bool has_thread_ = false;
  std::mt19937_64 random_;
  std::condition_variable changed_;
  std::condition_variable wakes_thread_;
};

}  // namespace fake_gpu
