#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "streamlap/plan.hpp"
#include "streamlap/untyped_pipeline.hpp"
#include "streamlap/verify.hpp"

namespace streamlap {

// A workload that can be benchmarked. In both calls, arrays have their index in the shape.
class VerifiedWorkload : public Workload {
 public:
  // Writes the inputs. They should not repeat, or a wrong offset would go unseen.
  virtual void fill(const HostArrays& inputs) const = 0;

  // Throws if a result is wrong; `expect_values` does. `inputs` are as `fill` left them.
  virtual void verify(const HostArrays& inputs, const HostArrays& results) const = 0;

  // For the row's `label`, such as which of several kernels ran. It is asked after the runs.
  [[nodiscard]] virtual std::string row_label() const { return ""; }

  // The `tolerance` of the pipeline behind an `auto` row.
  [[nodiscard]] virtual std::optional<Tolerance> tuning_tolerance() const { return std::nullopt; }
};

// One that takes its shape, its launch and its stream state from a `Pipeline`'s `workload`.
class DefinedWorkload : public VerifiedWorkload {
 public:
  explicit DefinedWorkload(FunctionWorkload work) : work_(std::move(work)) {}

  [[nodiscard]] Shape shape() const override { return work_.shape(); }
  void launch(const Chunk& chunk, cudaStream_t stream) const override {
    work_.launch(chunk, stream);
  }
  [[nodiscard]] std::shared_ptr<void> make_stream_state(const StreamInfo& info) const override {
    return work_.make_stream_state(info);
  }

 private:
  FunctionWorkload work_;
};

// What makes a `VerifiedWorkload` of a `Pipeline`'s definition. The members are as described there.
// In `results`, a packed array is as long as what was produced, and a reduction is its total.
struct WorkloadCheck {
  std::function<void(const HostArrays& inputs)> fill;
  std::function<void(const HostArrays& inputs, const HostArrays& results)> verify;
  std::optional<Tolerance> tuning_tolerance;
};

// A workload at one size. `make` is also called to list cases, so it must not use the GPU.
struct ProblemSpec {
  std::string workload;
  std::string variant;
  std::string dtype;
  std::size_t size = 0;
  std::vector<std::string> axes;
  std::function<std::unique_ptr<VerifiedWorkload>()> make;
};

// Makes a plan for a workload's shape. It may throw `Unsupported`, which skips the case.
using Planner = std::function<Plan(const Shape&)>;

}  // namespace streamlap
