#pragma once

#include <atomic>
#include <future>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "streamlap/detail/execute/plan_runner.hpp"
#include "streamlap/untyped_pipeline.hpp"

namespace streamlap {

struct FrameState {
  // Deferred if streams do all the work: whoever asks first waits for them.
  std::shared_future<Counts> result;
  // Recorded after the streams' work, and not again before the result has been taken.
  std::weak_ptr<const Event> end;
  bool ends_on_streams = false;  // nothing is left for the host to do after `end`
  std::atomic<bool> error_seen = false;

  static std::shared_ptr<FrameState> finished(Counts counts);
  static std::shared_ptr<FrameState> failed(std::exception_ptr error);
};

using SharedFrame = std::shared_ptr<FrameState>;

// The streams, memory and threads for one frame in flight. It belongs to the current device.
class FrameLane {
 public:
  explicit FrameLane(StateMaker make_state);
  ~FrameLane();
  FrameLane(const FrameLane&) = delete;
  FrameLane& operator=(const FrameLane&) = delete;

  struct Order {
    Job job;
    std::shared_ptr<const Plan> plan;
    std::size_t largest_chunk = 0;     // of any length that may come
    std::vector<SharedFrame> earlier;  // frames whose arrays this one must not overtake
  };

  // Both need the lane to be retired.
  Counts run(Order order);
  SharedFrame submit(Order order);

  // Waits for the lane's frame, if there is one, and returns it.
  SharedFrame retire();
  // The lane's frame, if this job reads what that writes, or writes what it uses.
  [[nodiscard]] SharedFrame conflict_with(const Job& job) const;

 private:
  void take(Order& order);
  void issue_on_streams(const std::vector<SharedFrame>& earlier);
  Counts run_on_this_thread(const std::vector<SharedFrame>& earlier);
  Counts finish();
  void serve(const std::stop_token& stop);

  Job job_;
  FunctionWorkload workload_;
  PlanRunner runner_;
  Event start_;
  std::shared_ptr<const Event> end_ = std::make_shared<const Event>();
  SharedFrame frame_;
  // Handed to the lane's thread, for plans that keep a thread until they are done.
  std::packaged_task<Counts()> task_;
  std::atomic<bool> has_task_ = false;
  std::jthread thread_;
};

}  // namespace streamlap
