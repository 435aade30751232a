#include "streamlap/detail/support/worker_pool.hpp"

#include <utility>

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {
namespace {

constexpr std::chrono::microseconds awake_after_a_run{500};

}  // namespace

WorkerPool::WorkerPool(std::size_t workers, Cores preferred) : preferred_(std::move(preferred)) {
  try {
    resize(workers);
  } catch (...) {
    stop();
    throw;
  }
}

WorkerPool::~WorkerPool() { stop(); }

void WorkerPool::resize(std::size_t workers) {
  while (threads_.size() + 1 < workers) {
    called_.resize(threads_.size() + 1);
    threads_.emplace_back(
        [this, worker = threads_.size() + 1, &called = called_.back(), seen = round_.load()] {
          // Further threads would share cores, which is worse than remote memory.
          const CoreScope near(worker < preferred_.size() ? preferred_ : Cores{});
          serve(worker, called, seen);
        });
  }
  workers_ = workers;
}

void WorkerPool::announce() {
  ++round_;
  round_.notify_all();
}

void WorkerPool::stop() {
  stopping_ = true;
  announce();
}

void WorkerPool::run(const std::function<void(std::size_t)>& job, Needed needed) {
  job_ = &job;
  failed_ = false;
  if (workers_ > 1) {
    busy_ = workers_ - 1;
    for (std::size_t thread = 0; thread + 1 < workers_; ++thread) called_[thread] = true;
    announce();
  }
  attempt(0);
  for (std::size_t thread = 0; needed == Needed::caller && thread + 1 < workers_; ++thread) {
    if (called_[thread].exchange(false)) --busy_;
  }
  poll_until([this] { return busy_ == 0; });
  if (failed_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void WorkerPool::serve(std::size_t worker, std::atomic<bool>& called, std::uint32_t seen) {
  while (true) {
    round_.wait(seen);
    seen = round_;
    if (stopping_) return;
    if (called.exchange(false)) {
      attempt(worker);
      --busy_;
    }
    if (worker < workers_) poll_for(awake_after_a_run, [&] { return round_ != seen; });
  }
}

void WorkerPool::attempt(std::size_t worker) {
  try {
    (*job_)(worker);
  } catch (...) {
    if (!failed_.exchange(true)) failure_ = std::current_exception();
  }
}

}  // namespace streamlap
