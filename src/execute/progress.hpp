#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/detail/support/worker_pool.hpp"

namespace streamlap {

// Which of a plan's records have been reached in the present run. A record is a CUDA event, a flag
// that a stream writes, or just a worker's word, and threads have to wait for each other's.
class Progress {
 public:
  // Flags keep their values, so the same resources have to stay with the same `Progress`.
  void load(const Plan& plan, const Resources& resources);
  void begin_run() { ++run_; }

  // Whether `StepIssuer` has to record or await a CUDA event for this step.
  [[nodiscard]] bool uses_cuda_event(const Step& step) const;

  // What a stream has to write to its flag for this record.
  [[nodiscard]] Signal signal_of(const Step& record) const;
  void mark_issued(const Step& record) { issued_in_run_[record.event] = run_; }

  // Returns when the record is issued or, unless it is a CUDA event, reached. It gives up if a
  // worker has failed, and throws if the record's stream has.
  void await(const Step& wait, const WorkerPool& workers) const;

 private:
  struct Record {
    Lane lane;
    std::uint32_t position = 0;  // among the plan's steps
  };

  const Plan* plan_ = nullptr;
  const Resources* resources_ = nullptr;
  std::vector<Record> records_;
  std::vector<std::atomic<std::uint64_t>> issued_in_run_;
  std::uint64_t run_ = 0;
};

}  // namespace streamlap
