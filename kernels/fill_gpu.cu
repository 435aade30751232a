#include "kernels/fill_gpu.hpp"
#include "streamlap/detail/cuda/clock.cuh"
#include "streamlap/detail/cuda/device.hpp"

namespace streamlap::kernels {
namespace {

// It divides the resident threads of a multiprocessor on every architecture.
constexpr int fill_threads = 512;

__global__ void fill_gpu_kernel(std::uint64_t nanoseconds) { spin_for(nanoseconds); }

}  // namespace

void fill_gpu(Microseconds length, int waves, cudaStream_t stream) {
  const int resident_blocks =
      device_attribute(cudaDevAttrMultiProcessorCount) *
      (device_attribute(cudaDevAttrMaxThreadsPerMultiProcessor) / fill_threads);
  fill_gpu_kernel<<<waves * resident_blocks, fill_threads, 0, stream>>>(
      whole_nanoseconds(length / waves));
  check_launch("fill_gpu");
}

}  // namespace streamlap::kernels
