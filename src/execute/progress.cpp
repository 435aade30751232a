#include "streamlap/detail/execute/progress.hpp"

#include <algorithm>
#include <stdexcept>

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {
namespace {

// Leaves room for 2^38 runs.
constexpr unsigned position_bits = 26;

bool reached(const Signal& signal) {
  return std::ranges::all_of(signal.flag->words, [&](std::uint64_t& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire) >= signal.ticket;
  });
}

}  // namespace

void Progress::load(const Plan& plan, const Resources& resources) {
  if (plan.steps.size() >> position_bits != 0)
    throw std::length_error("the plan has too many steps");
  plan_ = &plan;
  resources_ = &resources;
  records_.assign(plan.events, {});
  issued_in_run_ = std::vector<std::atomic<std::uint64_t>>(plan.events);
  std::vector<bool> recorded(plan.events);
  for (std::uint32_t position = 0; const Step& step : plan.steps) {
    if (step.kind == StepKind::record) {
      records_.at(step.event) = {step.lane, position};
      recorded[step.event] = true;
    } else if (step.kind == StepKind::wait && !recorded.at(step.event)) {
      throw PlanError("the plan waits for an event before its record");
    }
    ++position;
  }
}

bool Progress::uses_cuda_event(const Step& step) const {
  return !plan_->flags && !records_[step.event].lane.on_host;
}

Signal Progress::signal_of(const Step& record) const {
  const auto [lane, position] = records_[record.event];
  return {resources_->flags.data() + lane.index, (run_ << position_bits) | position};
}

void Progress::await(const Step& wait, const WorkerPool& workers) const {
  const Lane source = records_[wait.event].lane;
  if (!plan_->flags || source.on_host) {
    return poll_until([&] { return issued_in_run_[wait.event] == run_ || workers.failed(); });
  }
  // A stream that has failed will never write its flag.
  const auto ask_the_stream = [&] {
    const cudaError_t status = cudaStreamQuery(resources_->streams[source.index].get());
    if (status != cudaErrorNotReady) check(status, "waiting for a stream");
  };
  poll_until([&, signal = signal_of(wait)] { return reached(signal) || workers.failed(); },
             ask_the_stream);
}

}  // namespace streamlap
