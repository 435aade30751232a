#pragma once

#include <atomic>
#include <cstddef>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace streamlap {

// Threads that outlive a run, since starting them would take longer than a small run does.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t workers);
  ~WorkerPool();
  WorkerPool(const WorkerPool&) = delete;
  WorkerPool& operator=(const WorkerPool&) = delete;

  // Calls `job(worker)` on every worker, the caller being worker 0. Returns when all have, and
  // throws the first failure.
  void run(const std::function<void(std::size_t)>& job);

  // Lets a job stop waiting for a worker that will never arrive.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  void serve(std::size_t worker);
  void attempt(std::size_t worker);
  void stop();

  const std::function<void(std::size_t)>* job_ = nullptr;
  std::atomic<unsigned> round_ = 0;
  std::atomic<unsigned> busy_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
  std::vector<std::jthread> threads_;
};

}  // namespace streamlap
