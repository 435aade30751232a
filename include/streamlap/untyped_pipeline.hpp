#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "streamlap/frame.hpp"
#include "streamlap/tune.hpp"

// What `Pipeline` is made of, for callers who learn their types only at run time.
namespace streamlap {

struct PipelineOptions {
  // `submit` waits for the oldest frame rather than exceed this. Each frame has an equal share of
  // the two limits on memory.
  std::size_t frames_in_flight = 3;
  std::size_t device_memory = 0;  // 0 for what is free
  std::size_t pinned_memory = default_pinned_memory;
  // Device memory that the launch finds at `scratch`.
  std::size_t scratch_per_item = 0;
  std::size_t scratch_per_chunk = 0;

  // How much time runs may lose by trying plans that are slower than the best, beyond 2% of their
  // own. With 0, they keep the first choice.
  Microseconds time_budget = std::chrono::milliseconds(120);
  // As in `TuneOptions`.
  std::optional<Tolerance> tolerance;
  std::filesystem::path saved_choices;
  bool may_register = false;
  bool compares_outputs = true;

  // As in `Shape`. A run that has parameters is never replayed.
  bool mappable = true;
  bool replayable = false;

  // Longer runs are planned a window of about this many bytes at a time.
  std::size_t window_bytes = 4096 * mebi;
  // Chunks go to these in turn. Empty for the one that is current at the first run.
  std::vector<int> devices;
  // In place of tuning. Its devices and its limits on memory are those above.
  std::optional<PlanSpec> plan;
};

class Runtime;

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
  // The run follows the work that is on this stream now, or else on the default stream.
  std::optional<cudaStream_t> after;
  bool has_parameters = false;
  // The first parameter through which the launch could write. It is then called only once.
  std::optional<std::size_t> writable_parameter;
};

// See `Pipeline`, whose rules these are.
class UntypedPipeline {
 public:
  // A partial array needs a `combine`, and a job gives the place for its total.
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
  std::unique_ptr<Runtime> runtime_;
};

}  // namespace streamlap
