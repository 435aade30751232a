#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/clock.cuh"
#include "streamlap/detail/cuda/kernels.hpp"

namespace streamlap {
namespace {

__global__ void spin_kernel(std::uint64_t nanoseconds) { spin_for(nanoseconds); }

}  // namespace

void spin(Microseconds length, cudaStream_t stream) {
  spin_kernel<<<1, 1, 0, stream>>>(whole_nanoseconds(length));
  check_launch("spin");
}

namespace {

constexpr std::size_t threads = 256;
// Enough to fill the link, and few enough that reads do not crowd out writes.
constexpr unsigned blocks = 64;

__global__ void copy_kernel(uint4* to, const uint4* from, std::size_t count) {
  for (std::size_t index = (blockIdx.x * threads) + threadIdx.x; index < count;
       index += gridDim.x * threads) {
    to[index] = from[index];
  }
}

}  // namespace

void kernel_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  const std::size_t count = bytes / sizeof(uint4);
  copy_kernel<<<blocks, threads, 0, stream>>>(static_cast<uint4*>(to),
                                              static_cast<const uint4*>(from), count);
  check_launch("copy_kernel");
}

}  // namespace streamlap
