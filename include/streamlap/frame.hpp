#pragma once

#include <cstddef>
#include <memory>
#include <utility>
#include <vector>

#include <cuda_runtime_api.h>

namespace streamlap {

// For each packed output, the number of values that arrived.
using Counts = std::vector<std::size_t>;

class FrameState;

// A run or a copy that may still be going on. Its arrays are in use until it is done, whether or
// not this handle is kept. Any thread may use it, also after the pipeline has gone.
class Frame {
 public:
  Frame() = default;
  explicit Frame(std::shared_ptr<FrameState> state) : state_(std::move(state)) {}

  // Returns when the results are in the arrays, or throws this frame's error.
  Counts wait() const;  // NOLINT(*-use-nodiscard): most pipelines have no counts
  [[nodiscard]] bool done() const;
  // Holds later work on `stream` back until the frame is done. For a run with pageable arrays,
  // packed outputs or a reduction, this waits as `wait` does.
  void precede(cudaStream_t stream) const;

 private:
  std::shared_ptr<FrameState> state_;
};

}  // namespace streamlap
