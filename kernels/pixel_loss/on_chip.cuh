#pragma once

#include <cooperative_groups.h>

#include "kernels/pixel_loss/holder.cuh"
#include "kernels/pixel_loss/tile_copy.cuh"

// One persistent block a multiprocessor. It holds a tile in registers while the sample's other
// parts, on other multiprocessors, report their sums; so the features come from DRAM once.
// Meanwhile the next tiles land in shared memory.
namespace streamlap::kernels::loss {

// What will not be read again leaves L2 first, so that the boards and other tiles stay.
template <class T>
__device__ Eviction eviction_for(const Job<T>& job, int pass, int step) {
  const bool stays_held = step == job.tiling.tiles - 1 && (pass + 1 == job.last_pass || step == 0);
  return pass == job.last_pass || stays_held ? Eviction::first : Eviction::normal;
}

// Calls `join_holders` once, when the first tile is on its way.
template <class T>
__device__ void load_tiles(const Block<T>& block, auto join_holders) {
  const Job<T>& job = block.job;
  const Tiling& tiling = job.tiling;
  Slots slots(block);
  bool has_joined = false;
#pragma unroll 1
  for (int sample = block.team * tiling.tile.samples; sample < job.samples;
       sample += job.teams * tiling.tile.samples) {
#pragma unroll 1
    for (int pass = for_means; pass <= job.last_pass; ++pass) {
#pragma unroll 1
      for (int step = pass == for_means ? 0 : 1; step < tiling.tiles; ++step) {
        const Tile tile(block, sample, pass, step);
        if (has_joined && tiling.slots == 1) prefetch_start(job, Runs(job, tile));
        const Landing landing = slots.landing(tile);
        slots.wait_until_empty();
        copy_tile(job, tile, sample, landing, eviction_for(job, pass, step));
        slots.fill(landing);
        if (!has_joined) join_holders();
        has_joined = true;
      }
    }
  }
  wait_for_copies();
}

// Over the block's part of a sample. A later pass begins with the tile that is still held.
template <class T, int rows>
__device__ void make_pass(const Block<T>& block, Holder<T, rows>& holder, Slots<T>& slots,
                          int sample, int pass) {
  const Job<T>& job = block.job;
  int step = 0;
#pragma unroll 1
  do {
    const bool loads = pass == for_means || step > 0;
    if (loads) {
      holder.load(slots.wait_until_full());
      slots.empty();
    }
    // A tile that comes back for the gradient needs its residuals again.
    if (pass == for_loss || (pass == for_gradient && loads)) {
      if (loads) sync_holders();  // the last tile's distances have been read
      holder.find_hinges(job.last_pass == for_gradient, step > 0);
    }
    if (pass < job.last_pass) holder.sum_classes(step > 0);
    if (pass == for_gradient) holder.write_gradient(Tile(block, sample, pass, step));
  } while (++step < job.tiling.tiles);
}

template <class T, int rows>
__device__ void work_on_tiles(const Block<T>& block) {
  const Job<T>& job = block.job;
  const Tiling& tiling = job.tiling;
  const bool backward = job.last_pass == for_gradient;
  const int stride = job.teams * tiling.tile.samples;
  Holder<T, rows> holder(block);
  Slots slots(block);
  Exchange exchange(block);
  int sample = block.team * tiling.tile.samples;
#pragma unroll 1
  for (; sample < job.samples; sample += stride) {
#pragma unroll 1
    for (int pass = for_means;; ++pass) {
      make_pass(block, holder, slots, sample, pass);
      if (pass == job.last_pass) break;
      sync_holders();
      // Losses go out while an exchange waits: without the gradient, the next sample's.
      const int finished = backward ? sample : sample - stride;
      if (pass + 1 == job.last_pass && finished >= 0) report_losses(block, finished);
      exchange.run(pass);
      sync_holders();
    }
  }
  if (!backward) {
    sync_holders();
    report_losses(block, sample - stride);
  }
  if (tiling.parts > 1) collect_losses(block);
}

template <class T, int rows>
__global__ void __launch_bounds__(block_threads, 1)
    on_chip_loss(const __grid_constant__ Job<T> job) {
  const Block<T> block{job};
  const bool shares_samples = job.tiling.parts > 1;
  Slots(block).reset();
  // No block may read the board before it is clear.
  const auto grid = cooperative_groups::this_grid();
  cooperative_groups::grid_group::arrival_token arrival{};
  if (shares_samples) {
    Exchange(block).clear();
    arrival = grid.barrier_arrive();
  } else {
    __syncthreads();
  }
  const auto await_clear_board = [&] {
    // NOLINTNEXTLINE(*-move-const-arg): it takes an rvalue
    if (shares_samples) grid.barrier_wait(std::move(arrival));
  };
  if (block.warp >= holders / warp_size) return load_tiles(block, await_clear_board);
  await_clear_board();
  work_on_tiles<T, rows>(block);
}

}  // namespace streamlap::kernels::loss
