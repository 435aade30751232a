#include "streamlap/detail/pipeline/frames.hpp"

#include <algorithm>
#include <utility>

namespace streamlap {
namespace {

bool any_pair(ArrayUses first, ArrayUses second, auto&& matters) {
  return std::ranges::any_of(first, [&](const ArrayUse& one) {
    return std::ranges::any_of(second, [&](const ArrayUse& other) {
      return matters(one, other) && overlap(one.array, other.array);
    });
  });
}

}  // namespace

void FrameState::finish_locked() noexcept {
  if (!work_) return;
  try {
    counts_ = work_->finish();
  } catch (...) {
    error_ = std::current_exception();
  }
  work_.reset();
}

void FrameState::finish() noexcept {
  const std::scoped_lock lock(mutex_);
  finish_locked();
}

bool FrameState::done() noexcept {
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return false;
  try {
    if (work_ && !work_->is_done()) return false;
  } catch (...) {  // NOLINT(*-empty-catch): finishing meets the failure again, and keeps it
  }
  finish_locked();
  return true;
}

bool FrameState::ends_on_host() {
  const std::scoped_lock lock(mutex_);
  return work_ && work_->ends_on_host();
}

bool FrameState::precede(cudaStream_t stream) {
  const std::scoped_lock lock(mutex_);
  if (work_ && work_->ends_on_host()) finish_locked();
  if (work_) work_->precede(stream);
  return work_ != nullptr;
}

Counts FrameState::wait() {
  finish();
  seen_ = true;
  if (error_) std::rethrow_exception(error_);
  return counts_;
}

Counts Frame::wait() const { return state_ ? state_->wait() : Counts{}; }
bool Frame::done() const { return !state_ || state_->done(); }

void Frame::precede(cudaStream_t stream) const {
  if (state_ && (state_->holds_the_host() || !state_->precede(stream))) wait();
}

Runner& FramesInFlight::next_runner(std::size_t limit) {
  if (limit == 1) finish_all();
  turn_ = (turn_ + 1) % limit;
  while (lanes_.size() <= turn_) lanes_.emplace_back(devices_);
  finish(lanes_[turn_]);
  return lanes_[turn_].runner;
}

void FramesInFlight::add(SharedFrame frame, ArrayUses uses) {
  lanes_[turn_].frame = std::move(frame);
  lanes_[turn_].uses.assign(uses.begin(), uses.end());
  // What it writes anew is good again.
  for (Entry& entry : failed_) {
    for (const ArrayUse& use : uses) {
      if (use.writes)
        std::erase_if(entry.uses, [&](const ArrayUse& lost) { return lost.array == use.array; });
    }
  }
}

// Its handle may be gone, and the error must not go with it.
void FramesInFlight::add_failed(SharedFrame frame, ArrayUses uses) {
  constexpr std::size_t max_kept = 64;
  std::erase_if(failed_, [](const Entry& entry) { return !entry.frame->unseen_error(); });
  if (failed_.size() == max_kept) failed_.erase(failed_.begin() + 1);
  failed_.push_back({std::move(frame), {uses.begin(), uses.end()}});
}

void FramesInFlight::finish(Lane& lane) {
  if (!lane.frame) return;
  lane.frame->finish();
  if (lane.frame->unseen_error()) add_failed(lane.frame, lane.uses);
  lane.frame.reset();
}

std::vector<SharedFrame> FramesInFlight::predecessors(ArrayUses uses) {
  std::vector<SharedFrame> earlier;
  for (Lane& lane : lanes_) {
    const auto either_writes = [](const ArrayUse& one, const ArrayUse& other) {
      return one.writes || other.writes;
    };
    if (!lane.frame || !any_pair(uses, lane.uses, either_writes)) continue;
    if (lane.frame->ends_on_host() || lane.frame->done()) {
      finish(lane);
    } else {
      earlier.push_back(lane.frame);
    }
  }
  return earlier;
}

void FramesInFlight::require_inputs(ArrayUses uses) {
  for (const Entry& entry : failed_) {
    const auto reads_its_output = [](const ArrayUse& own, const ArrayUse& lost) {
      return own.reads && lost.writes;
    };
    const std::exception_ptr error = entry.frame->unseen_error();
    if (error && any_pair(uses, entry.uses, reads_its_output)) std::rethrow_exception(error);
  }
}

void FramesInFlight::finish_all() {
  for (std::size_t turn = 1; turn <= lanes_.size(); ++turn)
    finish(lanes_[(turn_ + turn) % lanes_.size()]);
}

void FramesInFlight::wait() {
  finish_all();
  for (const Entry& entry : std::exchange(failed_, {})) {
    if (const std::exception_ptr error = entry.frame->unseen_error()) std::rethrow_exception(error);
  }
}

void FramesInFlight::unload() {
  finish_all();
  for (Lane& lane : lanes_) lane.runner.unload();
}

}  // namespace streamlap
