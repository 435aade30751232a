#include "streamlap/detail/support/worker_pool.hpp"

namespace streamlap {

WorkerPool::WorkerPool(std::size_t workers) {
  try {
    for (std::size_t worker = 1; worker < workers; ++worker) {
      threads_.emplace_back([this, worker] { serve(worker); });
    }
  } catch (...) {
    stop();
    throw;
  }
}

WorkerPool::~WorkerPool() { stop(); }

void WorkerPool::stop() {
  job_ = nullptr;
  ++round_;
  round_.notify_all();
}

void WorkerPool::run(const std::function<void(std::size_t)>& job) {
  job_ = &job;
  failed_ = false;
  if (!threads_.empty()) {
    busy_ = static_cast<unsigned>(threads_.size());
    ++round_;
    round_.notify_all();
  }
  attempt(0);
  while (busy_ != 0) std::this_thread::yield();
  if (failed_) std::rethrow_exception(failure_);
}

void WorkerPool::serve(std::size_t worker) {
  for (unsigned seen = 0;; ++seen) {
    round_.wait(seen);
    if (job_ == nullptr) return;
    attempt(worker);
    --busy_;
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
