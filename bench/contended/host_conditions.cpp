#include <filesystem>
#include <map>
#include <system_error>
#include <thread>

#include <sched.h>

#include "bench/contended/children.hpp"
#include "bench/contended/conditions.hpp"
#include "streamlap/case.hpp"
#include "streamlap/copy.hpp"
#include "streamlap/detail/support/cores.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

// Several time slices, of the CPU's scheduler and of the GPU's.
constexpr std::chrono::milliseconds turn_length(15);

class AfterIdle : public Condition {
 protected:
  void pause() override { std::this_thread::sleep_for(std::chrono::milliseconds(5)); }
};

std::vector<pid_t> own_threads() {
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task"))
    threads.push_back(std::stoi(task.path().filename()));
  return threads;
}

class TwoCores : public Condition {
 public:
  TwoCores() {
    const Cores allowed = allowed_cores();
    if (allowed.size() < 2) throw Unsupported("needs two cores");
    CPU_SET(allowed[0], &two_);
    CPU_SET(allowed[1], &two_);
    sched_getaffinity(0, sizeof(cpu_set_t), &callers_mask_);
    for (const pid_t thread : own_threads())
      sched_getaffinity(thread, sizeof(cpu_set_t), &masks_[thread]);
    // As a process that began on two cores would find for itself.
    set_staging_threads(2);
  }

  // A thread that started meanwhile has inherited the two cores, and must not keep them.
  ~TwoCores() override {
    set_staging_threads(0);
    try {
      for (const pid_t thread : own_threads()) {
        const auto known = masks_.find(thread);
        sched_setaffinity(thread, sizeof(cpu_set_t),
                          known == masks_.end() ? &callers_mask_ : &known->second);
      }
    } catch (const std::exception& error) {
      warn(std::string("later rows are still confined to two cores: ") + error.what());
    }
  }

  // Each time, since a new thread may have chosen cores of its own.
  void prepare(Method /*method*/) override {
    for (const pid_t thread : own_threads()) {
      if (sched_setaffinity(thread, sizeof(cpu_set_t), &two_) != 0 && errno != ESRCH)
        throw std::system_error(errno, std::generic_category(), "sched_setaffinity");
    }
  }

 private:
  cpu_set_t two_{};
  cpu_set_t callers_mask_{};
  std::map<pid_t, cpu_set_t> masks_;
};

class BesideChildren : public Condition {
 public:
  BesideChildren(std::size_t count, ChildTask task) : children_(count, task) {}

  void prepare(Method method) override { children_.work_by(method); }

  Turn take_turn(Job& job, Method method) override {
    const Turn turn = Condition::take_turn(job, method);
    children_.rest();
    return turn;
  }

 protected:
  [[nodiscard]] const Children& children() const { return children_; }

 private:
  Children children_;
};

// Together they saturate PCIe, so what one gains in a turn another loses. The time is therefore the
// mean of all processes' runs.
class Processes : public BesideChildren {
 public:
  Processes(std::size_t count, ChildTask task) : BesideChildren(count - 1, task), count_(count) {}

  Turn take_turn(Job& job, Method method) override {
    const std::size_t before = children().runs();
    Turn own;
    const Microseconds time = host_time([&] { own = BesideChildren::take_turn(job, method); });
    const double runs = (time / own.run) + static_cast<double>(children().runs() - before);
    return {time * static_cast<double>(count_) / runs};
  }

 private:
  std::size_t count_;
};

}  // namespace

Turn Condition::take_turn(Job& job, Method method) {
  const auto end = std::chrono::steady_clock::now() + turn_length;
  return {repeat(job, method, [&] { return std::chrono::steady_clock::now() >= end; })};
}

Microseconds Condition::repeat(Job& job, Method method, const std::function<bool()>& done) {
  RunningMean time;
  while (time.empty() || !done()) {
    pause();
    time.add(host_time([&] { job.run(method); }));
  }
  return time.take();
}

std::unique_ptr<Condition> after_idle() { return std::make_unique<AfterIdle>(); }

std::unique_ptr<Condition> two_cores() { return std::make_unique<TwoCores>(); }

// In a process of their own, the spinning threads stay out of `cpu_cores`.
std::unique_ptr<Condition> busy_cores() {
  return std::make_unique<BesideChildren>(1, ChildTask{.spinning_threads = usable_cores()});
}

std::unique_ptr<Condition> processes(std::size_t count, JobKind kind, std::size_t bytes) {
  return std::make_unique<Processes>(count, ChildTask{.job = kind, .bytes = bytes});
}

}  // namespace streamlap::bench
