#include <thread>

#include "bench/contended/children.hpp"
#include "bench/contended/conditions.hpp"
#include "bench/thread_masks.hpp"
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

class TwoCores : public Condition {
 public:
  TwoCores() {
    if (two_.size() < 2) throw Unsupported("needs two cores");
    two_.resize(2);
    // As a process that began on two cores would find for itself.
    set_staging_threads(2);
  }
  ~TwoCores() override { set_staging_threads(0); }

  // Each time, since a new thread may have chosen cores of its own.
  void prepare(Method /*method*/) override { confine_threads(two_); }

 private:
  Cores two_ = allowed_cores();
  ThreadMasks restorer_;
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
