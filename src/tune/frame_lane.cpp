#include "streamlap/detail/tune/frame_lane.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/support/waiting.hpp"

namespace streamlap {
namespace {

using namespace std::chrono_literals;

// Waking a thread takes as long as a small frame does.
constexpr auto awake_for = 500us;

bool has_result(const FrameState& frame) {
  return frame.result.wait_for(0s) == std::future_status::ready;
}

void await(const FrameState& frame) {
  poll_for(awake_for, [&] { return frame.result.wait_for(0s) != std::future_status::timeout; });
  frame.result.wait();
}

SharedFrame frame_with(std::promise<Counts>& promise) {
  auto frame = std::make_shared<FrameState>();
  frame->result = promise.get_future();
  return frame;
}

bool mirrors(const Plan& plan, bool (*wanted)(Role)) {
  for (std::size_t array = 0; array < plan.shape.arrays.size(); ++array) {
    if (plan.place_of(array) == Place::mirrored && wanted(plan.shape.arrays[array].role))
      return true;
  }
  return false;
}

}  // namespace

SharedFrame FrameState::finished(Counts counts) {
  std::promise<Counts> promise;
  promise.set_value(std::move(counts));
  return frame_with(promise);
}

SharedFrame FrameState::failed(std::exception_ptr error) {
  std::promise<Counts> promise;
  promise.set_exception(std::move(error));
  return frame_with(promise);
}

Counts Frame::wait() const {
  if (!state_) return {};
  await(*state_);
  state_->error_seen = true;
  return state_->result.get();
}

bool Frame::done() const {
  if (!state_ || has_result(*state_)) return true;
  const auto end = state_->end.lock();
  if (!end || cudaEventQuery(end->get()) == cudaErrorNotReady) return has_result(*state_);
  state_->result.wait();
  return true;
}

void Frame::precede(cudaStream_t stream) const {
  if (!state_) return;
  const auto end = state_->end.lock();
  if (end && state_->ends_on_streams && !has_result(*state_)) return end->hold_back(stream);
  wait();
}

FrameLane::FrameLane(StateMaker make_state)
    : workload_(
          {}, [this](const Chunk& chunk, cudaStream_t stream) { job_.launch(chunk, stream); },
          std::move(make_state)),
      runner_(workload_, {.devices = {current_device()}}) {}

FrameLane::~FrameLane() {
  retire();
  thread_.request_stop();
  has_task_ = true;
  has_task_.notify_one();
}

void FrameLane::take(Order& order) {
  job_ = std::move(order.job);
  runner_.load(std::move(order.plan), order.largest_chunk);
  if (job_.after) start_.record(*job_.after);
}

Counts FrameLane::run(Order order) {
  take(order);
  // The launch may refer to the caller's locals.
  const std::unique_ptr<Job, void (*)(Job*)> forget(&job_, [](Job* job) { *job = {}; });
  return run_on_this_thread(order.earlier);
}

SharedFrame FrameLane::submit(Order order) {
  take(order);
  const Plan& plan = *runner_.plan();
  const bool waits_for_host = std::ranges::any_of(
      order.earlier, [](const SharedFrame& frame) { return !frame->ends_on_streams; });
  const bool reads_too_early = mirrors(plan, goes_up) && (job_.after || !order.earlier.empty());
  auto frame = std::make_shared<FrameState>();
  if (occupies_host(plan) || waits_for_host || reads_too_early) {
    if (!thread_.joinable())
      thread_ = std::jthread([this](const std::stop_token& stop) { serve(stop); });
    task_ = std::packaged_task<Counts()>([this, earlier = std::move(order.earlier)]() mutable {
      // The result keeps this function, which must not keep a chain of all earlier frames.
      return run_on_this_thread(std::exchange(earlier, {}));
    });
    frame->result = task_.get_future();
    has_task_ = true;
    has_task_.notify_one();
  } else {
    issue_on_streams(order.earlier);
    frame->result = std::async(std::launch::deferred, [this] { return finish(); });
    frame->end = end_;
    frame->ends_on_streams = !mirrors(plan, is_written);
  }
  return frame_ = frame;
}

void FrameLane::issue_on_streams(const std::vector<SharedFrame>& earlier) try {
  if (job_.after) runner_.start_after(start_);
  for (const SharedFrame& frame : earlier) {
    if (const auto end = frame->end.lock()) runner_.start_after(*end);
  }
  runner_.issue(job_.arrays);
  runner_.record_end(*end_);
} catch (...) {
  runner_.drain();
  throw;
}

Counts FrameLane::run_on_this_thread(const std::vector<SharedFrame>& earlier) {
  for (const SharedFrame& frame : earlier) await(*frame);
  if (job_.after) start_.synchronize();
  runner_.issue(job_.arrays);
  return finish();
}

Counts FrameLane::finish() {
  runner_.wait();
  Counts counts;
  for (std::size_t index = 0; const Array& array : runner_.plan()->shape.arrays) {
    if (array.role == Role::packed)
      counts.push_back(runner_.results()[index].bytes() / array.value_bytes);
    ++index;
  }
  return counts;
}

SharedFrame FrameLane::retire() {
  if (frame_) await(*frame_);
  job_ = {};
  return std::exchange(frame_, nullptr);
}

SharedFrame FrameLane::conflict_with(const Job& job) const {
  if (!frame_ || has_result(*frame_)) return nullptr;
  const std::vector<Array>& declared = runner_.plan()->shape.arrays;
  for (std::size_t mine = 0; mine < declared.size(); ++mine) {
    for (std::size_t theirs = 0; theirs < declared.size(); ++theirs) {
      const bool either_writes =
          is_written(declared[mine].role) || is_written(declared[theirs].role);
      if (either_writes && overlap(job_.arrays[mine], job.arrays[theirs])) return frame_;
    }
  }
  return nullptr;
}

void FrameLane::serve(const std::stop_token& stop) {
  // A new thread is on device 0. A failure here comes again with the first frame.
  cudaSetDevice(runner_.resources().devices.front());
  while (true) {
    poll_for(awake_for, [this] { return has_task_.load(); });
    has_task_.wait(false);
    if (stop.stop_requested()) return;
    std::packaged_task<Counts()> task = std::move(task_);
    has_task_ = false;
    task();
  }
}

}  // namespace streamlap
