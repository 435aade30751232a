#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

#include "streamlap/detail/support/cores.hpp"

namespace streamlap {

// Threads that outlive a run, since starting them would take longer than a small run does. They
// sleep soon after it. One thread at a time may use the pool.
class WorkerPool {
 public:
  // The threads keep to the `preferred` cores, if there are enough of those.
  explicit WorkerPool(std::size_t workers, Cores preferred = {});
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  // Starts more threads if need be. Those left over sleep through the runs.
  void resize(std::size_t workers);

  // With `caller`, a worker that has not begun when the caller's job ends is left out.
  enum class Needed : std::uint8_t { all, caller };

  // Calls `job(worker)` on every worker, the caller being worker 0. Returns when all have, and
  // throws the first failure.
  void run(const std::function<void(std::size_t)>& job, Needed needed = Needed::all);

  // Lets a job stop waiting for a worker that will never arrive.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  void announce();
  void stop();
  void serve(std::size_t worker, std::atomic<bool>& called, std::uint32_t seen);
  void attempt(std::size_t worker);

  Cores preferred_;
  std::atomic<std::size_t> workers_ = 1;
  const std::function<void(std::size_t)>* job_ = nullptr;
  std::atomic<std::uint32_t> round_ = 0;
  std::atomic<std::size_t> busy_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::deque<std::atomic<bool>> called_;  // by thread; whoever clears one answers for it
  std::vector<std::jthread> threads_;
};

}  // namespace streamlap
