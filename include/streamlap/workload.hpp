#pragma once

#include <cstddef>
#include <vector>

#include <cuda_runtime_api.h>

#include "streamlap/shape.hpp"

namespace streamlap {

// Items [offset, offset + count) of `total`, in memory that a kernel can address.
struct Chunk {
  std::size_t offset = 0;
  std::size_t count = 0;
  std::size_t total = 0;
  std::vector<void*> arrays;
  std::byte* scratch = nullptr;
  bool mapped = false;  // the partitioned arrays are host memory, across the link

  // The chunk's first own item. A halo lies before and after it, as far as the array goes.
  // Outputs, partial results and scratch begin uninitialised.
  template <class T>
  [[nodiscard]] T* array(std::size_t index) const {
    return static_cast<T*>(arrays.at(index));
  }
};

class Workload {
 public:
  virtual ~Workload() = default;

  [[nodiscard]] virtual Shape shape() const = 0;

  // Enqueues the chunk's work on `stream` and nowhere else. Staged plans call it from several
  // threads at once, and a graph replays what one call enqueued.
  virtual void launch(const Chunk& chunk, cudaStream_t stream) const = 0;

  // Runs on the host, inside the timed region, once all chunks are back. It also gets the partial
  // arrays, each with one entry a chunk.
  virtual void finish(const HostArrays& /*results*/) {}
};

}  // namespace streamlap
