#include "streamlap/detail/execute/task_queue.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {

// A worker has one task on the GPU while it copies for the next. It finishes that one before it
// waits for another's, so the earliest unfinished task can always go on.
class TaskQueue::Worker {
 public:
  Worker(TaskQueue& queue, std::size_t number)
      : queue_(&queue),
        number_(number),
        launches_(queue.callers_.data(), number == 0 ? queue.callers_.size() : 0) {}

  void work() {
    for (std::size_t next = queue_->taken_++; next < queue_->anyones_.size();
         next = queue_->taken_++) {
      if (!take(queue_->anyones_[next])) return;
    }
    finish(take_from_gpu());
    wait_until([&] { return launches_.empty(); });
  }

 private:
  struct Held {
    std::size_t task;
    std::size_t slot;
  };

  bool take(std::size_t index) {
    const Task& task = queue_->tasks_[index];
    launch_what_is_ready();
    if (!std::ranges::all_of(task.after, [&](std::size_t one) { return is(one, State::done); })) {
      finish(take_from_gpu());
      if (!wait_for(task.after)) return false;
    }
    if (queue_->workers_->failed()) return false;
    slot_ = (slot_ + 1) % slots_a_worker;
    issue(task.fill, slot_);
    const std::optional<Held> earlier = take_from_gpu();
    issue(task.work, slot_);
    on_gpu_ = Held{index, slot_};
    finish(earlier);
    return true;
  }

  // By now the stream is usually idle, and asking it is cheaper than an event for each task.
  std::optional<Held> take_from_gpu() {
    if (on_gpu_) queue_->resources_->streams[any_stream.index + number_].synchronize();
    return std::exchange(on_gpu_, std::nullopt);
  }

  void finish(const std::optional<Held>& held) {
    if (!held) return;
    issue(queue_->tasks_[held->task].empty, held->slot);
    queue_->states_[held->task] = State::done;
  }

  bool wait_for(const std::vector<std::size_t>& tasks) {
    return std::ranges::all_of(tasks, [&](std::size_t task) {
      if (!wait_until([&] { return !is(task, State::pending); })) return false;
      if (is(task, State::launched)) {
        event_of(task).synchronize();
        queue_->states_[task] = State::done;
      }
      return true;
    });
  }

  bool wait_until(auto&& ready) {
    poll_until([&] {
      launch_what_is_ready();
      return ready() || queue_->workers_->failed();
    });
    return !queue_->workers_->failed();
  }

  // Their stream keeps these in order, so one need not wait for the end of another.
  void launch_what_is_ready() {
    for (; !launches_.empty(); launches_ = launches_.subspan(1)) {
      const std::size_t index = launches_.front();
      const Task& task = queue_->tasks_[index];
      if (std::ranges::any_of(task.after, [&](std::size_t one) { return is(one, State::pending); }))
        return;
      queue_->issue_(task.work.front());
      event_of(index).record(queue_->resources_->streams[callers_stream.index].get());
      queue_->states_[index] = State::launched;
    }
  }

  void issue(std::span<const Step> steps, std::size_t slot) const {
    for (const Step& step : steps) queue_->issue_(assigned(*queue_->plan_, step, number_, slot));
  }

  [[nodiscard]] bool is(std::size_t task, State state) const {
    return queue_->states_[task] == state;
  }

  [[nodiscard]] const Event& event_of(std::size_t task) const {
    return queue_->resources_->events.at(queue_->tasks_[task].work.front().chunk);
  }

  TaskQueue* queue_;
  std::size_t number_;
  std::span<const std::size_t> launches_;  // the caller's tasks that are still to come
  std::size_t slot_ = 0;
  std::optional<Held> on_gpu_;
};

TaskQueue::TaskQueue(const Plan& plan, const Resources& resources, const WorkerPool& workers,
                     Issue issue)
    : plan_(&plan),
      resources_(&resources),
      workers_(&workers),
      issue_(std::move(issue)),
      tasks_(tasks_of(plan)),
      states_(tasks_.size()) {
  for (std::size_t index = 0; index < tasks_.size(); ++index)
    (tasks_[index].is_callers() ? callers_ : anyones_).push_back(index);
}

void TaskQueue::begin_run() {
  for (std::atomic<State>& state : states_) state.store(State::pending, std::memory_order_relaxed);
  taken_ = 0;
}

void TaskQueue::work(std::size_t worker) { Worker(*this, worker).work(); }

}  // namespace streamlap
