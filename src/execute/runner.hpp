#pragma once

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "streamlap/detail/cuda/graph.hpp"
#include "streamlap/detail/execute/step_issuer.hpp"
#include "streamlap/executor.hpp"

namespace streamlap {

// Runs one plan after another on the same streams and memory. A run is `load`, `follow`, `issue`
// and `wait`, in that order. One thread at a time may use it, in any context. After an exception,
// nothing is left touching the arrays.
class Runner {
 public:
  explicit Runner(ExecutorOptions options = {});
  ~Runner() { drain(); }
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;

  // Stream states are told of a chunk of at least `least_items`.
  void load(std::shared_ptr<const Plan> plan, const StateMaker& make_state,
            std::size_t least_items = 0);
  // Gives the device memory back, until the next `load`.
  void unload();

  // The run will begin after the work that is on the stream now, or after what `enqueue_wait` makes
  // its first stream wait for.
  void follow(cudaStream_t earlier);
  void follow(const std::function<void(cudaStream_t)>& enqueue_wait);

  // Enqueues the run, as far as the host need not wait for it. `found` says where the arrays are.
  // With `launch_order`, the launches on each device wait for its event, which then marks their
  // end.
  void issue(const HostArrays& arrays, const Places& found, const ChunkLaunch& launch,
             std::span<const Event> launch_order = {});
  // Whether `wait` has steps to take, which no stream can wait for.
  [[nodiscard]] bool ends_on_host() const { return pending_ && host_steps_ != plan_->steps.size(); }
  // Holds later work on the stream back until all but those steps are done.
  void precede(cudaStream_t later) const;
  // The same steps are done.
  [[nodiscard]] bool done() const;
  void wait();

  [[nodiscard]] const std::shared_ptr<const Plan>& plan() const { return plan_; }
  [[nodiscard]] const Resources& resources() const { return resources_; }
  [[nodiscard]] const HostArrays& results() const { return issuer_.results(); }

 private:
  void issue_steps(std::size_t begin, std::size_t end, std::span<const Event> launch_order = {});
  [[nodiscard]] bool driver_reads_at_once(const Places& found) const;
  void require_harmless_views(const HostArrays& arrays);
  void begin_staging();
  void replay(const HostArrays& arrays);
  [[nodiscard]] bool streams_are_idle() const;
  [[nodiscard]] cudaStream_t stream(std::size_t index) const {
    return resources_.streams[index].get();
  }
  void drain() noexcept;
  void draining_on_failure(auto&& work);

  ExecutorOptions options_;
  Resources resources_;
  StepIssuer issuer_{resources_};
  std::optional<Event> start_;
  std::shared_ptr<const Plan> plan_;
  std::vector<std::size_t> tails_;
  std::size_t host_steps_ = 0;     // where the last step on a stream ends
  std::deque<StagedWork> staged_;  // for each device
  bool follows_ = false;
  bool pending_ = false;

  std::optional<Graph> graph_;
  HostArrays captured_arrays_;
  std::vector<unsigned long long> captured_allocations_;
};

}  // namespace streamlap
