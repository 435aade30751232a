#pragma once

#include "kernels/pixel_loss/on_chip/stages.cuh"

namespace streamlap::kernels::loss {

// All consumer threads copy a stage to the batch's gradient, with coalesced stores of whole cache
// lines. The tile must consist of whole samples, which are contiguous in the batch.
template <class T>
__device__ void store_from_stage(const Params<T>& params, const StageView& stage,
                                 const Tile& tile) {
  constexpr unsigned in_flight = 8;
  const T* source = shared_pointer<T>(stage.values);
  T* gradient = params.batch.gradient + tile.first;
  const unsigned count = tile.samples * params.channels * params.pixels;
  const unsigned padding = params.tiling.tile.pitch - params.pixels;
  const auto misalignment =
      static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(gradient) / sizeof(T) % warp_size);
#pragma unroll 1
  for (unsigned start = 0; start < count + misalignment; start += in_flight * consumer_threads) {
    // An index before the tile wraps round, and so counts as past the end.
    const unsigned first = start + threadIdx.x - misalignment;
    T values[in_flight];
#pragma unroll
    for (unsigned i = 0; i < in_flight; ++i) {
      const unsigned nth = min(first + (i * consumer_threads), count - 1);
      values[i] = source[nth + (params.tile_pixels.divmod(nth).quotient * padding)];
    }
    T* to = gradient + static_cast<int>(first);
#pragma unroll
    for (unsigned i = 0; i < in_flight; ++i, to += consumer_threads)
      store_streaming_if(first + (i * consumer_threads) < count, to, values[i]);
  }
}

}  // namespace streamlap::kernels::loss
