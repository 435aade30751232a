#include <nvtx3/nvToolsExtCudaRt.h>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/graph.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {

Stream::Stream(const std::string& name, unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreate");
  handle_.reset(stream);
  rename(name);
}

void Stream::rename(const std::string& name) const {
  if (NvtxRange::is_heard()) nvtxNameCudaStreamA(get(), name.c_str());
}

Graph::Graph(cudaStream_t origin, const std::function<void()>& issue) {
  check(cudaStreamBeginCapture(origin, cudaStreamCaptureModeThreadLocal), "cudaStreamBeginCapture");
  cudaGraph_t captured = nullptr;
  try {
    issue();
  } catch (...) {
    // A capture left open would fail every later call on this thread.
    if (cudaStreamEndCapture(origin, &captured) == cudaSuccess) cudaGraphDestroy(captured);
    static_cast<void>(cudaGetLastError());
    throw;
  }
  check(cudaStreamEndCapture(origin, &captured), "cudaStreamEndCapture");
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);

  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, captured, 0), "cudaGraphInstantiate");
  executable_.reset(executable);
}

}  // namespace streamlap
