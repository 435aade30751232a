#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/cuda.hpp"

namespace streamlap {

// Copies that the engine takes as one piece of work, with no pause between them.
class CopyBatch {
 public:
  void add(void* to, void* from, std::size_t bytes) {
    to_.push_back(to);
    from_.push_back(from);
    bytes_.push_back(bytes);
  }

  void issue(cudaStream_t stream) {
    if (bytes_.empty()) return;
    cudaMemcpyAttributes attributes{};
    attributes.srcAccessOrder = cudaMemcpySrcAccessOrderStream;
    std::size_t first_with_attributes = 0;
#if CUDART_VERSION >= 13000
    check(cudaMemcpyBatchAsync(to_.data(), from_.data(), bytes_.data(), bytes_.size(), &attributes,
                               &first_with_attributes, 1, stream),
          "cudaMemcpyBatchAsync");
#else
    std::size_t failed_copy = 0;
    check(cudaMemcpyBatchAsync(to_.data(), from_.data(), bytes_.data(), bytes_.size(), &attributes,
                               &first_with_attributes, 1, &failed_copy, stream),
          "cudaMemcpyBatchAsync");
#endif
  }

 private:
  std::vector<void*> to_;
  std::vector<void*> from_;
  std::vector<std::size_t> bytes_;
};

}  // namespace streamlap
