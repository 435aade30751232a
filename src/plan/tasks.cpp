#include "streamlap/detail/plan/tasks.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/interval_map.hpp"

namespace streamlap {
namespace {

// Which tasks have touched each byte outside the slots.
class Uses {
 public:
  explicit Uses(const Shape& shape) : shape_(&shape) {}

  // Returns the earlier tasks that this one has to follow.
  std::vector<std::size_t> add(std::size_t task, std::span<const Step> steps) {
    task_ = task;
    for (const Step& step : steps) add(step);
    std::ranges::sort(earlier_);
    earlier_.erase(std::ranges::unique(earlier_).begin(), earlier_.end());
    std::erase(earlier_, task);
    return std::exchange(earlier_, {});
  }

 private:
  struct Use {
    std::optional<std::size_t> writer;
    std::vector<std::size_t> readers;
  };

  void add(const Step& step) {
    for (const auto& [from, to] : step.transfers) {
      touch(from, false);
      touch(to, true);
    }
    for (std::size_t array = 0; array < step.views.size(); ++array)
      touch(step.views[array], step.kind == StepKind::compute && kernel_writes(array));
    if (step.kind != StepKind::collect) return;
    // Each chunk's packed values go where the last one's ended.
    if (const auto collector = std::exchange(latest_collector_, task_))
      earlier_.push_back(*collector);
  }

  // The view after the arrays is the scratch.
  [[nodiscard]] bool kernel_writes(std::size_t array) const {
    if (array >= shape_->arrays.size()) return true;
    const Role role = shape_->arrays[array].role;
    return is_written(role) || role == Role::carried;
  }

  void touch(const Range& range, bool writes) {
    if (range.space == Space::staging) return;
    uses_[{range.space, range.buffer}].for_each(
        range.begin, range.end(), [&](std::size_t, std::size_t, Use& use) {
          if (use.writer) earlier_.push_back(*use.writer);
          if (!writes) return use.readers.push_back(task_);
          earlier_.insert(earlier_.end(), use.readers.begin(), use.readers.end());
          use = {task_, {}};
        });
  }

  const Shape* shape_;
  std::map<std::pair<Space, std::size_t>, IntervalMap<Use>> uses_;
  std::optional<std::size_t> latest_collector_;
  std::size_t task_ = 0;
  std::vector<std::size_t> earlier_;
};

bool is_host_copy(const Step& step) { return step.kind == StepKind::host_copy; }

bool has_its_form(const Task& task) {
  if (task.work.empty() || !std::ranges::all_of(task.empty, is_host_copy)) return false;
  if (task.is_callers() || task.work.front().kind == StepKind::collect) {
    const StepKind kind = task.is_callers() ? StepKind::compute : StepKind::collect;
    return task.work.size() == 1 && task.work.front().kind == kind && task.fill.empty() &&
           task.empty.empty();
  }
  return std::ranges::all_of(task.work, [](const Step& step) { return step.lane == any_stream; });
}

}  // namespace

std::vector<Task> tasks_of(const Plan& plan) {
  std::vector<Task> tasks;
  Uses uses(plan.shape);
  for (auto first = plan.steps.begin(); first != plan.steps.end();) {
    const auto last = std::find_if(first, plan.steps.end(),
                                   [&](const Step& step) { return step.task != first->task; });
    const auto work = std::find_if_not(first, last, is_host_copy);
    const auto empty = std::find_if(work, last, is_host_copy);
    tasks.push_back(
        {{first, work}, {work, empty}, {empty, last}, uses.add(tasks.size(), {first, last})});
    if (!has_its_form(tasks.back())) {
      throw PlanError(fmt::format(
          "task {} is not copies in, work on any stream and copies out, nor one launch or collect",
          first->task));
    }
    first = last;
  }
  return tasks;
}

std::size_t slot_bytes(const Plan& plan) {
  return plan.staging_bytes / (slots_a_worker * plan.workers);
}

Step assigned(const Plan& plan, Step step, std::size_t worker, std::size_t slot) {
  if (step.lane != callers_stream) step.lane.index += worker;
  const auto move = [start = ((worker * slots_a_worker) + slot) * slot_bytes(plan)](Range& range) {
    if (range.space == Space::staging) range.begin += start;
  };
  std::ranges::for_each(step.views, move);
  for (auto& [from, to] : step.transfers) {
    move(from);
    move(to);
  }
  return step;
}

}  // namespace streamlap
