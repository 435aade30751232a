#pragma once

#include "kernels/async_copy.cuh"
#include "kernels/pixel_loss/fixed_tiles/tile.cuh"

// How a fixed tile gets from global into shared memory. A thread fetches the packs that it will
// own, so no barrier is needed before it reads them.
namespace streamlap::kernels::loss {

template <class T, bool vectorised>
__device__ void start_loading(const LossBatch<T>& batch, const ThreadPixels<T, vectorised>& pixels,
                              Pack<T>* packs) {
  const T* from = batch.features + pixels.offset(batch);
#pragma unroll 8
  for (int channel = 0; channel < static_cast<int>(batch.channels);
       ++channel, from += batch.pixels) {
    Pack<T>* to = packs + (channel * team_threads);
    if constexpr (vectorised) {
      // Each feature is read once, and the global workspace must stay in L2.
      cp_async<vector_bytes>(to, from, eviction_policy(Eviction::first));
    } else {
      for (int i = 0; i < Pack<T>::size; ++i) {
        cp_async<sizeof(T)>(&to->values[i], from + pixels.within(i));
      }
    }
  }
  cp_async_commit();
}

// Brings a tile into L2. A warp takes whole channels and not its own pixels, since DRAM serves long
// runs faster.
template <class T>
__device__ void prefetch_tile(const LossBatch<T>& batch, unsigned tiles, unsigned item) {
  static_assert(team_threads * vector_bytes == warp_size * 128, "a lane takes one cache line");
  const std::size_t sample = item / tiles;
  const unsigned pixel =
      (((item % tiles) * team_threads) + (lane_id() * team_warps)) * Pack<T>::size;
  if (sample >= batch.samples || pixel >= batch.pixels) return;
  const T* features = batch.features + (sample * batch.channels * batch.pixels) + pixel;
#pragma unroll 1
  for (int channel = team_warp(); channel < static_cast<int>(batch.channels);
       channel += team_warps) {
    prefetch_l2(features + (channel * batch.pixels));
  }
  if (lane_id() == team_warp() * (warp_size / team_warps))
    prefetch_l2(batch.mask + (sample * batch.pixels) + pixel);
}

// Lets a block's warps load in the order of their tiles, a few at a time. Left alone, all teams
// would load at once, then all compute at once, and DRAM would idle meanwhile.
class LoadQueue {
 public:
  __device__ explicit LoadQueue(int* loaded_warps) : loaded_warps_(loaded_warps) {}

  __device__ void reset() { *loaded_warps_ = 0; }

  __device__ void wait_for_turn(unsigned turn, unsigned pause_ns) {
    constexpr int warps_loading = 4;
    const int needed = static_cast<int>(turn * team_warps) + team_warp() - warps_loading;
    while (lane_id() == 0 && atomicMax(loaded_warps_, 0) <= needed) __nanosleep(pause_ns);
    __syncwarp();
  }

  __device__ void wait_for_own_copies() {
    cp_async_wait();
    __syncwarp();
    if (lane_id() == 0) atomicAdd(loaded_warps_, 1);
  }

 private:
  int* loaded_warps_;
};

}  // namespace streamlap::kernels::loss
