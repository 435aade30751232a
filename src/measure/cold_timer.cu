#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/measure/cold_timer.hpp"

namespace streamlap {
namespace {

constexpr std::size_t threads = 256;

// It only reads. Writing would leave the cache dirty, and the timed kernel would pay to clean it.
__global__ void read_all(uint4* zeros) {
  const uint4 value = zeros[(blockIdx.x * threads) + threadIdx.x];
  if ((value.x | value.y | value.z | value.w) != 0) *zeros = {};
}

}  // namespace

ColdTimer::ColdTimer()
    : flush_bytes_(2 * static_cast<std::size_t>(device_attribute(cudaDevAttrL2CacheSize))),
      memory_(flush_bytes_ + (2 * reference_bytes)) {
  fill_async(memory_.data(), 0, memory_.size(), nullptr);
  synchronize_device();
  time_reference_copy(nullptr);
}

void ColdTimer::empty_cache(cudaStream_t stream) const {
  read_all<<<static_cast<unsigned>(flush_bytes_ / sizeof(uint4) / threads), threads, 0, stream>>>(
      reinterpret_cast<uint4*>(memory_.data() + (2 * reference_bytes)));
  check_launch("emptying the L2 cache");
}

Microseconds ColdTimer::time_reference_copy(cudaStream_t stream) {
  const auto copy = [&] {
    copy_async(memory_.data() + reference_bytes, memory_.data(), reference_bytes,
               cudaMemcpyDeviceToDevice, stream);
  };
  return gate_.time(stream, copy, [&] { empty_cache(stream); });
}

}  // namespace streamlap
