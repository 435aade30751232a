#pragma once

#include <cuda_pipeline.h>

#include "kernels/pixel_loss/tile.cuh"

// How a tile gets from global into shared memory. A thread fetches the packs that it will own, so
// no barrier is needed before it reads them.
namespace streamlap::kernels::loss {

// Marked as first to leave L2: each feature is read once, and the boards have to stay.
__device__ inline void copy_pack_async(void* to, const void* from) {
#if __CUDA_ARCH__ >= 800
  std::uint64_t policy = 0;
  asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(policy));
  asm volatile("cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, %2;" ::"r"(
                   static_cast<unsigned>(__cvta_generic_to_shared(to))),
               "l"(from), "l"(policy)
               : "memory");
#else
  __pipeline_memcpy_async(to, from, vector_bytes);
#endif
}

template <class T, bool whole_packs>
__device__ void start_loading(const LossBatch<T>& batch, const OwnPixels<T, whole_packs>& pixels,
                              Pack<T>* packs) {
  const T* from = batch.features + pixels.offset(batch);
#pragma unroll 8
  for (int channel = 0; channel < static_cast<int>(batch.channels);
       ++channel, from += batch.pixels) {
    Pack<T>* to = packs + (channel * team_threads);
    if constexpr (whole_packs) {
      copy_pack_async(to, from);
    } else {
      for (int i = 0; i < Pack<T>::size; ++i) {
        __pipeline_memcpy_async(&to->values[i], from + pixels.within(i), sizeof(T));
      }
    }
  }
  __pipeline_commit();
}

__device__ inline void prefetch_line(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// Brings a tile into L2, which keeps DRAM busy while shared memory is full. A warp takes whole
// channels and not its own pixels, since DRAM serves one long run faster than many short ones.
template <class T>
__device__ void prefetch_tile(const LossBatch<T>& batch, unsigned tiles, unsigned item) {
  static_assert(team_threads * vector_bytes == warp_size * 128, "a lane takes one cache line");
  const std::size_t sample = item / tiles;
  const unsigned pixel = (((item % tiles) * team_threads) + (lane() * team_warps)) * Pack<T>::size;
  if (sample >= batch.samples || pixel >= batch.pixels) return;
  const T* features = batch.features + (sample * batch.channels * batch.pixels) + pixel;
#pragma unroll 1
  for (int channel = team_warp(); channel < static_cast<int>(batch.channels);
       channel += team_warps) {
    prefetch_line(features + (channel * batch.pixels));
  }
  if (lane() == team_warp() * (warp_size / team_warps))
    prefetch_line(batch.mask + (sample * batch.pixels) + pixel);
}

// Lets a block's warps load in the order of their tiles, a few at a time. Left alone, all teams
// would load at once, then all compute at once, and DRAM would idle meanwhile.
class LoadQueue {
 public:
  __device__ explicit LoadQueue(int* landed) : landed_(landed) {}

  __device__ void reset() { *landed_ = 0; }

  __device__ void wait_for_turn(unsigned turn, unsigned pause_ns) {
    constexpr int warps_loading = 4;
    const int needed = static_cast<int>(turn * team_warps) + team_warp() - warps_loading;
    while (lane() == 0 && atomicMax(landed_, 0) <= needed) __nanosleep(pause_ns);
    __syncwarp();
  }

  __device__ void wait_until_landed() {
    __pipeline_wait_prior(0);
    __syncwarp();
    if (lane() == 0) atomicAdd(landed_, 1);
  }

 private:
  int* landed_;
};

}  // namespace streamlap::kernels::loss
