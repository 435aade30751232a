#include "streamlap/detail/execute/runner.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {

Runner::Runner(ExecutorOptions options)
    : options_(std::move(options)), resources_(options_.devices) {}

void Runner::draining_on_failure(auto&& work) {
  const ContextScope scope(resources_.contexts.front());
  try {
    work();
  } catch (...) {
    drain();
    throw;
  }
}

void Runner::load(std::shared_ptr<const Plan> plan, const StateMaker& make_state,
                  std::size_t least_items) {
  if (plan == plan_) return;
  graph_.reset();
  plan_.reset();
  forget_old_error();
  resources_.fit(*plan, make_state, least_items);
  tails_ = plan->spec.replay ? std::vector<std::size_t>{0} : tail_streams(*plan);
  host_steps_ = plan->steps.size();
  while (host_steps_ != 0 && plan->steps[host_steps_ - 1].lane.on_host) --host_steps_;
  plan_ = std::move(plan);
}

void Runner::unload() {
  graph_.reset();
  plan_.reset();
  resources_.arenas.clear();
}

// Asking an idle stream costs a tenth of what an event does.
void Runner::follow(cudaStream_t earlier) {
  draining_on_failure([&] {
    if (is_idle(earlier)) return;
    if (!start_) start_.emplace();
    start_->record(earlier);
    stream_wait(stream(0), *start_);
    follows_ = true;
  });
}

void Runner::follow(const std::function<void(cudaStream_t)>& enqueue_wait) {
  draining_on_failure([&] { enqueue_wait(stream(0)); });
  follows_ = true;
}

// It may read pageable memory as soon as it is asked to copy it.
bool Runner::driver_reads_at_once(const Places& found) const {
  for (std::size_t array = 0; array < found.size(); ++array) {
    const bool is_plain = found[array] == Place::pageable && !is_staged(*plan_, array);
    if (is_plain && goes_up(plan_->shape.arrays[array].role)) return true;
  }
  return resources_.can.reads_pageable_memory;
}

// A fault that showed only halfway would leave the caller's input half overwritten.
void Runner::require_harmless_views(const HostArrays& arrays) {
  if (std::ranges::none_of(arrays, &HostArray::layout)) return;
  const bool in_place = works_in_place(plan_->shape, arrays);
  const Piece items = plan_->covered();
  for (auto given = arrays.begin(); const Array& array : plan_->shape.arrays) {
    if (array.role == Role::partial) continue;
    const HostArray& own = *given++;
    if (own.layout() == nullptr) continue;
    const bool scatters = is_written(array.role) && own.layout()->is_indexed();
    if (follows_ && (scatters || in_place)) synchronize_stream(stream(0));
    if (scatters && items.offset == 0) require_distinct_rows(*own.layout());
    if (!in_place || !goes_up(array.role)) continue;
    require_readable(is_partitioned(array.role)
                         ? own.part(items.offset * array.bytes, items.count * array.bytes)
                         : own);
  }
}

void Runner::issue(const HostArrays& arrays, const Places& found, const ChunkLaunch& launch,
                   std::span<const Event> launch_order) {
  draining_on_failure([&] {
    forget_old_error();
    issuer_.bind(*plan_, arrays, found, launch);
    if (follows_ && driver_reads_at_once(found)) synchronize_stream(stream(0));
    require_harmless_views(arrays);
    pending_ = true;
    if (plan_->spec.replay) {
      if (!launch_order.empty()) stream_wait(stream(0), launch_order.front());
      replay(arrays);
      if (!launch_order.empty()) launch_order.front().record(stream(0));
    } else {
      if (follows_) resources_.fork();
      begin_staging();
      issue_steps(0, host_steps_, launch_order);
      for (StagedWork& work : staged_) work.close();
    }
    follows_ = false;
  });
}

void Runner::begin_staging() {
  const StagedWork::Needs needs = issuer_.staging_needs();
  for (std::size_t device = 0; needs.uploads + needs.downloads != 0 && device < plan_->spec.devices;
       ++device) {
    const ContextScope scope(resources_.contexts[device]);
    StagedWork& work = staged_.emplace_back(needs, [this] { std::ignore = streams_are_idle(); });
    if (follows_) work.follow(stream(device));
  }
}

void Runner::issue_steps(std::size_t begin, std::size_t end, std::span<const Event> launch_order) {
  for (const Step& step : std::span(plan_->steps).subspan(begin, end - begin)) {
    std::optional<NvtxRange> range;
    if (NvtxRange::is_heard()) range.emplace(describe(step));
    const std::size_t device = plan_->device_of(step.lane);
    if (plan_->spec.devices > 1) use_context(resources_.contexts[device]);
    cudaStream_t own = step.lane.on_host ? nullptr : stream(step.lane.index);
    if (options_.before_step) options_.before_step(step, own);
    LaunchTurn turn;
    if (!launch_order.empty() && step.chunk < plan_->spec.devices)
      turn.begins_after = &launch_order[device];
    if (!launch_order.empty() && step.chunk + plan_->spec.devices >= plan_->chunks.size())
      turn.end = &launch_order[device];
    issuer_.issue(step, staged_.empty() ? nullptr : &staged_[device], turn);
  }
  if (plan_->spec.devices > 1) use_context(resources_.contexts.front());
}

void Runner::replay(const HostArrays& arrays) {
  // New buffers often get the addresses of those just freed.
  std::vector<unsigned long long> allocations;
  for (const HostArray& array : arrays) allocations.push_back(allocation_at(array.data()).id);
  if (!graph_ || arrays != captured_arrays_ || allocations != captured_allocations_) {
    graph_.reset();
    graph_.emplace(stream(0), [&] {
      resources_.fork();
      try {
        issue_steps(0, host_steps_);
      } catch (...) {
        // Ending a capture needs its streams joined. If that fails too, this is still the cause.
        try {
          resources_.join();
        } catch (const CudaError&) {  // NOLINT(*-empty-catch)
        }
        throw;
      }
      resources_.join();
    });
    captured_arrays_ = arrays;
    captured_allocations_ = std::move(allocations);
  }
  const NvtxRange range("graph launch");
  graph_->launch(stream(0));
}

void Runner::precede(cudaStream_t later) const {
  if (!pending_) return;
  for (const std::size_t tail : tails_) {
    resources_.stream_ends[tail].record(stream(tail));
    stream_wait(later, resources_.stream_ends[tail]);
  }
  for (const StagedWork& work : staged_) work.precede(later);
}

bool Runner::streams_are_idle() const {
  return std::ranges::count_if(tails_, [&](std::size_t tail) { return !is_idle(stream(tail)); }) ==
         0;
}

bool Runner::done() const {
  return !pending_ || (streams_are_idle() && std::ranges::all_of(staged_, &StagedWork::done));
}

void Runner::wait() {
  if (!pending_) return;
  draining_on_failure([&] {
    issue_steps(host_steps_, plan_->steps.size());
    for (StagedWork& work : staged_) work.wait();
    for (const std::size_t tail : tails_) synchronize_stream(stream(tail));
    staged_.clear();
    pending_ = false;
  });
}

void Runner::drain() noexcept {
  for (StagedWork& work : staged_) work.close();
  for (const Stream& own : resources_.streams) cudaStreamSynchronize(own.get());
  if (resources_.collecting) cudaStreamSynchronize(resources_.collecting->get());
  for (StagedWork& work : staged_) work.abandon();
  staged_.clear();
  issuer_.unregister();
  graph_.reset();
  follows_ = pending_ = false;
  forget_old_error();
}

}  // namespace streamlap
