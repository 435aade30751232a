#include "streamlap/cuda/clock.cuh"
#include "streamlap/cuda/error.hpp"
#include "streamlap/cuda/spin.hpp"

namespace streamlap {
namespace {

__global__ void spin_kernel(std::uint64_t nanoseconds) { spin_for(nanoseconds); }

}  // namespace

void spin(Microseconds length, cudaStream_t stream) {
  spin_kernel<<<1, 1, 0, stream>>>(whole_nanoseconds(length));
  check_launch("spin");
}

}  // namespace streamlap
