#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <cuda_runtime_api.h>

#include "streamlap/plan.hpp"

namespace streamlap {

// Items [offset, offset + count) of `total`, in memory that a kernel can address.
struct Chunk {
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t total = 0;
  std::vector<void*> arrays;
  std::byte* scratch = nullptr;
  bool mapped = false;  // the partitioned arrays are host memory, across PCIe
  // For each array, the bytes from one item to the next. Empty unless an array is pitched.
  std::vector<std::size_t> pitches;
  void* state = nullptr;  // what `make_stream_state` made for this stream
  // If the output check launches it, on outputs of its own: all the items of that sample.
  std::optional<Piece> sample;

  // The chunk's first own item. A halo lies before and after it, as far as the array goes.
  // Outputs, partial results and scratch begin uninitialised.
  template <class T>
  [[nodiscard]] T* array(std::size_t index) const {
    return static_cast<T*>(arrays.at(index));
  }

  // For a packed array: device memory, at 0, in which the launch leaves the number of values that
  // it wrote from the array's start.
  [[nodiscard]] unsigned long long* produced(std::size_t index) const {
    return reinterpret_cast<unsigned long long*>(array<std::byte>(index) - packed_header_bytes);
  }
};

// A stream on which a workload is about to be launched.
struct StreamInfo {
  cudaStream_t stream = nullptr;
  std::size_t largest_chunk = 0;  // in items
};

using ChunkLaunch = std::function<void(const Chunk&, cudaStream_t)>;
using StateMaker = std::function<std::shared_ptr<void>(const StreamInfo&)>;

// Work that divides into chunks, for an `Executor` or the suite. `Pipeline` is the shorter way.
class Workload {
 public:
  virtual ~Workload() = default;

  [[nodiscard]] virtual Shape shape() const = 0;

  // Enqueues the chunk's work on `stream` and nowhere else. Only the thread that began the run
  // calls it.
  virtual void launch(const Chunk& chunk, cudaStream_t stream) const = 0;

  // What each stream needs its own of, such as a cuBLAS handle. It is called outside any capture,
  // and the state is destroyed before its stream.
  [[nodiscard]] virtual std::shared_ptr<void> make_stream_state(const StreamInfo& /*info*/) const {
    return nullptr;
  }

  // Runs on the host, inside the timed region, once all chunks are back. It also gets the partial
  // arrays, each with one entry a chunk.
  virtual void finish(const HostArrays& /*results*/) {}
};

// The workload has to outlive these.
inline ChunkLaunch launch_of(const Workload& workload) {
  return [&workload](const Chunk& chunk, cudaStream_t stream) { workload.launch(chunk, stream); };
}
inline StateMaker state_maker_of(const Workload& workload) {
  return [&workload](const StreamInfo& info) { return workload.make_stream_state(info); };
}

}  // namespace streamlap
