#include "streamlap/detail/timing/cold_timer.hpp"

#include "streamlap/detail/cuda/device.hpp"

namespace streamlap {

ColdTimer::ColdTimer()
    : flush_bytes_(2 * static_cast<std::size_t>(device_attribute(cudaDevAttrL2CacheSize))),
      memory_(flush_bytes_ + (2 * reference_bytes)) {
  fill_async(memory_.data(), 0, memory_.size(), nullptr);
  synchronize_device();
  time_reference_copy(nullptr);
}

void ColdTimer::empty_cache(cudaStream_t stream) const {
  read_zeros(memory_.data() + (2 * reference_bytes), flush_bytes_, stream);
}

Microseconds ColdTimer::time_reference_copy(cudaStream_t stream) {
  const auto copy = [&] {
    copy_async(memory_.data() + reference_bytes, memory_.data(), reference_bytes,
               cudaMemcpyDeviceToDevice, stream);
  };
  return gate_.time(stream, copy, [&] { empty_cache(stream); });
}

}  // namespace streamlap
