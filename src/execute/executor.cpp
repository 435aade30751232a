#include "streamlap/executor.hpp"

#include <stdexcept>
#include <utility>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {

Executor::Executor(Workload& workload, Plan plan, ExecutorOptions options)
    : workload_(&workload),
      plan_(std::move(plan)),
      options_(std::move(options)),
      resources_(plan_, options_.devices),
      tails_(plan_.spec.replay ? std::vector<std::size_t>{0} : tail_streams(plan_)),
      steps_of_worker_(plan_.workers),
      recorded_in_run_(plan_.events),
      workers_(plan_.workers) {
  if (workload.shape() != plan_.shape) {
    throw std::invalid_argument("the plan was made for a workload of another shape");
  }
  for (const Step& step : plan_.steps) {
    steps_of_worker_[plan_.issuer_of(step.lane)].push_back(step_names_.size());
    step_names_.push_back(describe(step));
  }
}

Executor::~Executor() { drain(); }

void Executor::run(const HostArrays& arrays) {
  issue(arrays);
  wait();
  workload_->finish(results());
}

void Executor::issue(const HostArrays& arrays) {
  const DeviceScope scope(resources_.devices.front());
  try {
    if (!issuer_ || arrays != bound_) {
      issuer_ = std::make_unique<StepIssuer>(*workload_, plan_, resources_, arrays);
      bound_ = arrays;
      if (plan_.spec.replay) capture();
    }
    if (graph_) {
      const NvtxRange range("graph launch");
      graph_->launch(resources_.streams.front().get());
    } else {
      issue_steps();
    }
  } catch (...) {
    drain();
    issuer_.reset();
    throw;
  }
}

void Executor::wait() const {
  for (const std::size_t stream : tails_) resources_.streams[stream].synchronize();
}

const HostArrays& Executor::results() const {
  if (!issuer_) throw std::logic_error("there are no results before a run");
  return issuer_->results();
}

void Executor::issue_steps() {
  ++runs_;
  workers_.run([this](std::size_t worker) { issue_share(worker); });
}

void Executor::issue_share(std::size_t worker) {
  if (worker != 0) use_device(resources_.devices.front());
  for (const std::size_t index : steps_of_worker_[worker]) {
    const Step& step = plan_.steps[index];
    while (step.kind == StepKind::wait && recorded_in_run_[step.event] != runs_ &&
           !workers_.failed()) {
      if (plan_.workers == 1)
        throw std::logic_error("the plan waits for an event before its record");
      std::this_thread::yield();
    }
    if (workers_.failed()) return;

    const NvtxRange range(step_names_[index]);
    const bool on_stream = !step.lane.on_host;
    if (on_stream && plan_.spec.devices > 1)
      use_device(resources_.devices[plan_.device_of(step.lane)]);
    if (options_.before_step) {
      options_.before_step(step, on_stream ? resources_.streams[step.lane.index].get() : nullptr);
    }
    issuer_->issue(step);
    if (step.kind == StepKind::record) recorded_in_run_[step.event] = runs_;
  }
}

void Executor::capture() {
  cudaStream_t origin = resources_.streams.front().get();
  graph_.emplace(origin, [&] {
    resources_.stream_ends.front().record(origin);
    resources_.fork(resources_.stream_ends.front().get());
    try {
      issue_steps();
    } catch (...) {
      resources_.join();  // or ending the capture would fail too
      throw;
    }
    resources_.join();
  });
  use_device(resources_.devices.front());
}

void Executor::drain() const noexcept {
  for (const Stream& stream : resources_.streams) {
    if (cudaStreamSynchronize(stream.get()) != cudaSuccess) static_cast<void>(cudaGetLastError());
  }
}

}  // namespace streamlap
