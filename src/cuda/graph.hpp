#pragma once

#include <functional>

#include "streamlap/cuda.hpp"

namespace streamlap {

// What `issue` enqueues on `origin`, and on streams forked from it, ready to be replayed.
class Graph {
 public:
  Graph(cudaStream_t origin, const std::function<void()>& issue);

  void launch(cudaStream_t stream) const {
    check(cudaGraphLaunch(executable_.get(), stream), "cudaGraphLaunch");
  }

 private:
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace streamlap
