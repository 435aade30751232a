#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "streamlap/tune.hpp"

// What `Pipeline` is made of, for callers who learn their types only at run time.
namespace streamlap {

// The defaults are safe for any launch that is right for any division into chunks.
struct PipelineOptions {
  // `submit` waits for the oldest frame rather than exceed this, or the number of usable cores if
  // frames need threads. Each frame has an equal share of the two limits on memory.
  std::size_t frames_in_flight = 3;
  std::size_t device_memory = 0;  // 0 for what is free
  std::size_t pinned_memory = default_pinned_memory;
  // Device memory that the launch finds at `scratch`.
  std::size_t scratch_per_item = 0;
  std::size_t scratch_per_chunk = 0;

  // As in `TuneOptions`.
  Microseconds time_budget = std::chrono::milliseconds(120);
  std::optional<Tolerance> tolerance;
  std::filesystem::path saved_choices;
  bool may_register = false;
  bool compares_outputs = true;

  // As in `Shape`. A run that has parameters is never replayed.
  bool mappable = true;
  bool replayable = false;
  bool concurrent_launches = false;

  // A plan for ordinary memory takes up to 1% of the bytes that it moves, so `run` goes through
  // longer arrays in windows of about this much traffic, unless they have halos or are packed.
  std::size_t window_bytes = 4096 * mebi;
};

// For each packed output, the number of values that arrived.
using Counts = std::vector<std::size_t>;

struct FrameState;

// A run that may still be going on. Its arrays are in use until it is done, whether or not this
// handle is kept. Any thread may use it, also after the pipeline has gone.
class Frame {
 public:
  Frame() = default;
  explicit Frame(std::shared_ptr<FrameState> state) : state_(std::move(state)) {}

  // Returns when the results are in the arrays, or throws this frame's error.
  Counts wait() const;  // NOLINT(*-use-nodiscard): most pipelines have no counts
  [[nodiscard]] bool done() const;
  // Holds later work on `stream` back until the frame is done. If an array is in ordinary memory
  // or packed, the host has a part in that, so this waits as `wait` does.
  void precede(cudaStream_t stream) const;

 private:
  std::shared_ptr<FrameState> state_;
};

using ChunkLaunch = std::function<void(const Chunk&, cudaStream_t)>;
using StateMaker = std::function<std::shared_ptr<void>(const StreamInfo&)>;

// A `Workload` made of functions.
class FunctionWorkload : public Workload {
 public:
  FunctionWorkload(Shape shape, ChunkLaunch launch, StateMaker make_state = {})
      : shape_(std::move(shape)), launch_(std::move(launch)), make_state_(std::move(make_state)) {}

  [[nodiscard]] Shape shape() const override { return shape_; }
  void launch(const Chunk& chunk, cudaStream_t stream) const override { launch_(chunk, stream); }
  [[nodiscard]] std::shared_ptr<void> make_stream_state(const StreamInfo& info) const override {
    return make_state_ ? make_state_(info) : nullptr;
  }

 private:
  Shape shape_;
  ChunkLaunch launch_;
  StateMaker make_state_;
};

// One run. The first array that is divided into chunks gives its length.
struct Job {
  HostArrays arrays;
  ChunkLaunch launch;
  // The run waits for the work that is on this stream now. If there is none and an array is on the
  // device, it waits for the default stream.
  std::optional<cudaStream_t> after;
  bool has_parameters = false;
};

// See `Pipeline`, whose rules these are. With `run` and without `concurrent_launches`, only the
// calling thread launches. A launch's exception that is no `std::exception` also ends tuning.
class UntypedPipeline {
 public:
  // `arrays` may be inputs, outputs, shared or packed.
  UntypedPipeline(std::size_t most_items, std::vector<Array> arrays, PipelineOptions options = {},
                  StateMaker make_state = {});
  ~UntypedPipeline();
  UntypedPipeline(UntypedPipeline&&) noexcept;
  UntypedPipeline& operator=(UntypedPipeline&&) noexcept;

  Counts run(Job job);
  Frame submit(Job job);
  void wait();

  [[nodiscard]] const Shape& longest_shape() const;
  [[nodiscard]] const TuneReport& report() const;

 private:
  class Core;
  std::unique_ptr<Core> core_;
};

}  // namespace streamlap
