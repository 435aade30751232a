#pragma once

#include <string>

#include "streamlap/cuda/error.hpp"

namespace streamlap {

inline void synchronize_stream(cudaStream_t stream) {
  check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
}

// A stream on the current device. Profilers show it under `name`.
class Stream {
 public:
  explicit Stream(const std::string& name, unsigned flags = cudaStreamNonBlocking);

  [[nodiscard]] cudaStream_t get() const { return handle_.get(); }
  void synchronize() const { synchronize_stream(get()); }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
};

}  // namespace streamlap
