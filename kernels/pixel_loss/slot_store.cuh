#pragma once

#include "kernels/pixel_loss/slots.cuh"

namespace streamlap::kernels::loss {

// From a slot to the batch's gradient, by all the holders. The tile must be of whole samples, whose
// rows follow each other in the batch. Each warp's store then fills whole cache lines.
template <class T>
__device__ void store_slot(const Job<T>& job, const Landing& landing, const Tile& tile) {
  constexpr unsigned in_flight = 8;
  const T* slot = at_shared_address<T>(landing.values);
  T* gradient = job.batch.gradient + tile.first;
  const unsigned count = tile.samples * job.channels * job.pixels;
  const unsigned padding = job.tiling.tile.pitch - job.pixels;
  const auto skew =
      static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(gradient) / sizeof(T) % warp_size);
#pragma unroll 1
  for (unsigned start = 0; start < count + skew; start += in_flight * holders) {
    // Before the tile it wraps round, and so counts as past the end.
    const unsigned first = start + threadIdx.x - skew;
    T values[in_flight];
#pragma unroll
    for (unsigned i = 0; i < in_flight; ++i) {
      const unsigned nth = min(first + (i * holders), count - 1);
      values[i] = slot[nth + (job.tile_pixels.divide(nth).quotient * padding)];
    }
    T* to = gradient + static_cast<int>(first);
#pragma unroll
    for (unsigned i = 0; i < in_flight; ++i, to += holders)
      store_streaming_if(first + (i * holders) < count, to, values[i]);
  }
}

}  // namespace streamlap::kernels::loss
