#include "streamlap/detail/support/worker_pool.hpp"

#include <utility>

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {
namespace {

constexpr std::uint32_t one_round = 1U << 12U;
constexpr std::uint32_t all_must_stop = 0;
constexpr std::chrono::microseconds awake_after_a_run{500};

}  // namespace

WorkerPool::WorkerPool(std::size_t workers, Cores preferred) : preferred_(std::move(preferred)) {
  try {
    resize(workers);
  } catch (...) {
    announce(all_must_stop);
    throw;
  }
}

WorkerPool::~WorkerPool() { announce(all_must_stop); }

void WorkerPool::resize(std::size_t workers) {
  while (threads_.size() + 1 < workers) {
    threads_.emplace_back([this, worker = threads_.size() + 1, seen = round_.load()] {
      // Further threads would share cores, which is worse than remote memory.
      const CoreScope near(worker < preferred_.size() ? preferred_ : Cores{});
      serve(worker, seen);
    });
  }
  workers_ = workers;
}

void WorkerPool::announce(std::size_t workers) {
  round_ = (((round_ / one_round) + 1) * one_round) + static_cast<std::uint32_t>(workers);
  round_.notify_all();
}

void WorkerPool::run(const std::function<void(std::size_t)>& job) {
  job_ = &job;
  failed_ = false;
  if (workers_ > 1) {
    busy_ = workers_ - 1;
    announce(workers_);
  }
  attempt(0);
  poll_until([this] { return busy_ == 0; });
  if (failed_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void WorkerPool::serve(std::size_t worker, std::uint32_t seen) {
  while (true) {
    round_.wait(seen);
    seen = round_;
    if (seen % one_round == all_must_stop) return;
    if (worker >= seen % one_round) continue;
    attempt(worker);
    --busy_;
    poll_for(awake_after_a_run, [&] { return round_ != seen; });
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
