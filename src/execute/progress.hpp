#pragma once

#include <atomic>
#include <cstdint>
#include <vector>

#include "streamlap/detail/support/worker_pool.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {

// Which of a plan's records have been issued in the present run. A record is a CUDA event or just a
// worker's word, and threads have to wait for each other's.
class Progress {
 public:
  void load(const Plan& plan);
  void begin_run() { ++run_; }

  // Whether `StepIssuer` has to record or await a CUDA event for this step.
  [[nodiscard]] bool uses_cuda_event(const Step& step) const {
    return !recorders_[step.event]->on_host;
  }

  void mark_issued(const Step& record) { issued_in_run_[record.event] = run_; }

  // Returns when the record is issued, or when a worker has failed.
  void await(const Step& wait, const WorkerPool& workers) const;

 private:
  std::vector<const Lane*> recorders_;
  std::vector<std::atomic<std::uint64_t>> issued_in_run_;
  std::uint64_t run_ = 0;
};

}  // namespace streamlap
