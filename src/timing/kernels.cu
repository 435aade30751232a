#include "streamlap/cuda.hpp"
#include "streamlap/detail/cuda/clock.cuh"
#include "streamlap/detail/timing/kernels.hpp"

namespace streamlap {
namespace {

constexpr std::size_t threads = 256;

__global__ void gate_kernel(volatile GateFlags* flags, std::uint64_t timeout_ns) {
  const std::uint64_t start = device_nanoseconds();
  while (flags->opened == 0) {
    if (device_nanoseconds() - start < timeout_ns) continue;
    flags->timed_out = 1;
    return;
  }
}

// The shortest of a few steps, since the thread may be held up across one.
__global__ void clock_tick_kernel(std::uint64_t* tick_ns) {
  std::uint64_t shortest = UINT64_MAX;
  for (int step = 0; step < 8; ++step) {
    const std::uint64_t before = device_nanoseconds();
    std::uint64_t after = before;
    while (after == before) after = device_nanoseconds();
    shortest = after - before < shortest ? after - before : shortest;
  }
  *tick_ns = shortest;
}

// It only reads. Writing would leave the cache dirty, and the timed kernel would pay to clean it.
__global__ void read_all(uint4* zeros) {
  const uint4 value = zeros[(blockIdx.x * threads) + threadIdx.x];
  if ((value.x | value.y | value.z | value.w) != 0) *zeros = {};
}

}  // namespace

void hold_until_opened(GateFlags* flags, Microseconds timeout, cudaStream_t stream) {
  gate_kernel<<<1, 1, 0, stream>>>(flags, whole_nanoseconds(timeout));
  check_launch("gate");
}

void read_clock_tick(std::uint64_t* tick_ns, cudaStream_t stream) {
  clock_tick_kernel<<<1, 1, 0, stream>>>(tick_ns);
  check_launch("reading the clock's tick");
}

void read_zeros(void* zeros, std::size_t bytes, cudaStream_t stream) {
  read_all<<<static_cast<unsigned>(bytes / sizeof(uint4) / threads), threads, 0, stream>>>(
      static_cast<uint4*>(zeros));
  check_launch("emptying the L2 cache");
}

}  // namespace streamlap
