#include "streamlap/cuda/stream.hpp"

#include <nvtx3/nvToolsExtCudaRt.h>

namespace streamlap {

Stream::Stream(const std::string& name, unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "cudaStreamCreate");
  handle_.reset(stream);
  nvtxNameCudaStreamA(stream, name.c_str());
}

}  // namespace streamlap
