#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/detail/plan/tasks.hpp"
#include "streamlap/detail/support/worker_pool.hpp"

namespace streamlap {

// Hands a pooled plan's tasks out in order, so a thread that wakes late or loses its core only
// takes fewer. The plan, the resources and the workers have to outlive it.
class TaskQueue {
 public:
  using Issue = std::function<void(const Step&)>;

  TaskQueue(const Plan& plan, const Resources& resources, const WorkerPool& workers, Issue issue);

  void begin_run();
  // Takes tasks until none is left, or until a worker has failed. Only worker 0 has to call it.
  void work(std::size_t worker);

 private:
  class Worker;
  // Only the caller's tasks are ever just `launched`: their events tell when they are done.
  enum class State : std::uint8_t { pending, launched, done };

  const Plan* plan_;
  const Resources* resources_;
  const WorkerPool* workers_;
  Issue issue_;
  std::vector<Task> tasks_;
  std::vector<std::atomic<State>> states_;
  std::vector<std::size_t> callers_;
  std::vector<std::size_t> anyones_;
  std::atomic<std::size_t> taken_ = 0;
};

}  // namespace streamlap
