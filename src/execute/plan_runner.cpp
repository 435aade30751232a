#include "streamlap/detail/execute/plan_runner.hpp"

#include <stdexcept>
#include <utility>

#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {

PlanRunner::PlanRunner(const Workload& workload, ExecutorOptions options)
    : workload_(&workload), options_(std::move(options)) {}

PlanRunner::~PlanRunner() { drain(); }

void PlanRunner::load(std::shared_ptr<const Plan> plan, std::size_t least_items) {
  if (plan == plan_) return;
  graph_.reset();
  issuer_.reset();
  tasks_.reset();
  plan_.reset();
  forget_old_error();
  if (!resources_) {
    resources_.emplace(Plan{.spec = {.devices = plan->spec.devices}}, options_.devices);
    resources_->borrowed_arena = borrowed_arena_;
  }
  if (resources_->devices.size() != plan->spec.devices) states_ = {};
  resources_->fit(*plan);
  states_.fit(*workload_, *plan, *resources_, least_items);
  if (!workers_) workers_ = std::make_unique<WorkerPool>(1, resources_->near_cores);
  workers_->resize(plan->workers);
  progress_.load(*plan);
  if (plan->pooled)
    tasks_.emplace(*plan, *resources_, *workers_, [this](const Step& step) { take(step); });

  tails_ = plan->spec.replay ? std::vector<std::size_t>{0} : tail_streams(*plan);
  steps_of_worker_.assign(plan->workers, {});
  for (const Step& step : plan->steps)
    steps_of_worker_.at(plan->issuer_of(step.lane)).push_back(&step);
  plan_ = std::move(plan);
}

void PlanRunner::borrow_arena(std::byte* arena) {
  borrowed_arena_ = arena;
  if (resources_) resources_->borrowed_arena = arena;
}

void PlanRunner::start_after(const Event& event) const {
  event.hold_back(stream(0));
  if (!plan_->spec.replay) resources().fork(event.get());
}

void PlanRunner::issue(const HostArrays& arrays) {
  const DeviceScope scope(resources().devices.front());
  forget_old_error();
  try {
    if (!issuer_ || !issuer_->arrays().are(arrays)) bind(arrays);
    issuer_->arrays().begin_run();
    if (graph_) {
      const NvtxRange range("graph launch");
      graph_->launch(stream(0));
    } else {
      issue_steps();
    }
    pending_ = true;
  } catch (...) {
    drain();
    graph_.reset();
    issuer_.reset();
    pending_ = false;
    throw;
  }
}

void PlanRunner::record_end(const Event& event) const {
  cudaStream_t last = stream(tails_.empty() ? 0 : tails_.back());
  for (const std::size_t tail : tails_) {
    if (stream(tail) == last) continue;
    resources().stream_ends[tail].record(stream(tail));
    resources().stream_ends[tail].hold_back(last);
  }
  event.record(last);
}

void PlanRunner::wait() {
  const bool pending = std::exchange(pending_, false);
  try {
    for (const std::size_t tail : tails_) synchronize_stream(stream(tail));
  } catch (...) {
    drain();
    throw;
  }
  if (pending && issuer_) issuer_->arrays().end_run();
}

const HostArrays& PlanRunner::results() const {
  if (!issuer_) throw std::logic_error("there are no results before a run");
  return issuer_->results();
}

void PlanRunner::bind(const HostArrays& arrays) {
  graph_.reset();
  issuer_.reset();
  issuer_ = std::make_unique<StepIssuer>(*workload_, *plan_, resources(), arrays, &states_);
  if (plan_->spec.replay) capture();
}

void PlanRunner::capture() {
  const Resources& own = resources();
  graph_.emplace(stream(0), [&] {
    own.stream_ends.front().record(stream(0));
    own.fork(own.stream_ends.front().get());
    // Ending a capture needs its streams joined. If both fail, the first failure is the cause.
    std::exception_ptr failure;
    for (const auto& part : {std::function<void()>([&] { issue_steps(); }),
                             std::function<void()>([&] { own.join(); })}) {
      try {
        part();
      } catch (...) {
        if (!failure) failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
  });
  use_device(own.devices.front());
}

void PlanRunner::issue_steps() {
  const auto job = [this](std::size_t worker) { issue_share(worker); };
  if (tasks_) {
    tasks_->begin_run();
    return workers_->run(job, WorkerPool::Needed::caller);
  }
  progress_.begin_run();
  workers_->run(job);
}

void PlanRunner::issue_share(std::size_t worker) {
  if (worker != 0) {
    use_device(resources().devices.front());
    forget_old_error();
  }
  if (tasks_) return tasks_->work(worker);
  for (const Step* step : steps_of_worker_[worker]) {
    if (step->kind == StepKind::wait) progress_.await(*step, *workers_);
    if (workers_->failed()) return;
    take(*step);
  }
}

void PlanRunner::take(const Step& step) {
  const NvtxRange range(describe(step));
  const std::vector<int>& devices = resources().devices;
  const bool on_stream = !step.lane.on_host;
  if (on_stream && devices.size() > 1) use_device(devices[plan_->device_of(step.lane)]);
  if (options_.before_step)
    options_.before_step(step, on_stream ? stream(step.lane.index) : nullptr);

  if (step.kind == StepKind::record || step.kind == StepKind::wait) {
    if (progress_.uses_cuda_event(step)) issuer_->issue(step);
    if (step.kind == StepKind::record) progress_.mark_issued(step);
    return;
  }
  std::unique_lock lock(launching_, std::defer_lock);
  if (step.kind == StepKind::compute && !plan_->shape.concurrent_launches) lock.lock();
  issuer_->issue(step);
}

cudaStream_t PlanRunner::stream(std::size_t index) const {
  return resources().streams.at(index).get();
}

void PlanRunner::drain() const noexcept {
  if (!resources_) return;
  for (const Stream& stream : resources_->streams) cudaStreamSynchronize(stream.get());
  if (resources_->collecting) cudaStreamSynchronize(resources_->collecting->get());
  forget_old_error();
}

}  // namespace streamlap
