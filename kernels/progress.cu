#include "kernels/progress.hpp"
#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/clock.cuh"

namespace streamlap::kernels {
namespace {

__global__ void report_progress(std::uint64_t nanoseconds, volatile unsigned* counter,
                                unsigned value) {
  spin_for(nanoseconds);
  *counter = value;
}

}  // namespace

void spin_then_report(Microseconds length, unsigned* counter, unsigned value, cudaStream_t stream) {
  report_progress<<<1, 1, 0, stream>>>(whole_nanoseconds(length), counter, value);
  check_launch("report_progress");
}

}  // namespace streamlap::kernels
