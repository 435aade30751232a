#pragma once

#include <cooperative_groups.h>

#include "kernels/pixel_loss/holder.cuh"
#include "kernels/pixel_loss/slot_store.cuh"
#include "kernels/pixel_loss/tile_copy.cuh"

// One persistent block a multiprocessor. It holds a tile in registers while the sample's other
// parts, on other multiprocessors, report their sums; so the features come from DRAM once.
// Meanwhile the next tiles land in shared memory. A block that looks ahead posts a tile's sums a
// round early, so that the others have arrived when it needs them.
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
       sample += job.stride()) {
#pragma unroll 1
    for (int pass = for_means; pass <= job.last_pass; ++pass) {
#pragma unroll 1
      for (int step = pass == for_means ? 0 : 1; step < tiling.tiles; ++step) {
        const Loaders loaders{block.warp - (holders / warp_size), tiling.loaders() / warp_size,
                              tiling.holds_back(), eviction_policy(eviction_for(job, pass, step))};
        fill_slot(job, loaders, slots, Tile(block, sample, pass, step), sample);
        if (!has_joined) join_holders();
        has_joined = true;
      }
    }
  }
  wait_for_copies();
}

// The gatherers of a block that looks ahead follow its holders from exchange to exchange.
template <class T>
__device__ void gather_sums(const Block<T>& block) {
  const Job<T>& job = block.job;
  unsigned number = 0;
#pragma unroll 1
  for (int sample = block.team * job.tiling.tile.samples; sample < job.samples;
       sample += job.stride()) {
#pragma unroll 1
    for (int pass = for_means; pass < job.last_pass; ++pass) {
      const Turn<T> turn{block, number++};
      sync_barrier(turn.posted(), turn.both);
      gather<gatherers>(turn);
      arrive_at_barrier(turn.gathered(), turn.both);
    }
  }
}

template <class T, int rows>
__device__ void write_gradient(const Block<T>& block, Holder<T, rows>& holder, Slots<T>& slots,
                               const Tile& tile) {
  holder.find_gradient();
  if (!block.job.tiling.stores_from_slot) return holder.store(tile);
  const Landing landing = slots.wait_until_full();
  holder.put_back(landing);
  sync_holders();
  store_slot(block.job, landing, tile);
  slots.empty();
}

// Over the block's part of a sample. A later pass begins with the tile that is still held.
template <class T, int rows>
__device__ void make_pass(const Block<T>& block, Holder<T, rows>& holder, Slots<T>& slots,
                          int sample, int pass, int totals) {
  const Job<T>& job = block.job;
  holder.use_totals_at(totals);
  int step = 0;
#pragma unroll 1
  do {
    const bool loads = pass == for_means || step > 0;
    if (loads) {
      holder.load(slots.wait_until_full());
      if (!job.tiling.stores_from_slot) slots.empty();
    }
    // A tile that comes back for the gradient needs its residuals again.
    if (pass == for_loss || (pass == for_gradient && loads)) {
      if (loads) sync_holders();  // the last tile's distances have been read
      holder.find_hinges(job.last_pass == for_gradient, step > 0);
    }
    if (pass < job.last_pass && (pass > for_means || !job.tiling.looks_ahead))
      holder.sum_classes(step > 0);
    if (pass == for_gradient) write_gradient(block, holder, slots, Tile(block, sample, pass, step));
  } while (++step < job.tiling.tiles);
}

// After a pass. With a sample's last sums go the latest losses, and the next sample's first sums if
// the block looks ahead.
template <class T, int rows>
__device__ void post_sums(const Block<T>& block, Holder<T, rows>& holder, const Slots<T>& slots,
                          Exchange<T>& exchange, int sample, int pass) {
  const Job<T>& job = block.job;
  const bool looks_ahead = job.tiling.looks_ahead;
  const bool is_last_exchange = pass + 1 == job.last_pass;
  const int finished = job.last_pass == for_gradient ? sample : sample - job.stride();
  if (is_last_exchange && finished >= 0) report_losses(block, finished);
  if (sample >= 0 && (pass > for_means || !looks_ahead)) {
    exchange.start();
    if (looks_ahead) sync_holders();  // the groups' sums have been read
  }
  if (is_last_exchange && looks_ahead && sample + job.stride() < job.samples) {
    holder.sum_classes_in(slots.wait_until_full());
    sync_holders();
    exchange.start();
  }
}

template <class T, int rows>
__device__ void work_on_tiles(const Block<T>& block) {
  const Job<T>& job = block.job;
  const Tiling& tiling = job.tiling;
  const int stride = job.stride();
  Holder<T, rows> holder(block);
  Slots slots(block);
  Exchange exchange(block);
  // To look ahead at the first sample, there is a round before it, in which no tile is held.
  int sample = (block.team * tiling.tile.samples) - (tiling.looks_ahead ? stride : 0);
#pragma unroll 1
  for (; sample < job.samples; sample += stride) {
#pragma unroll 1
    for (int pass = sample < 0 ? job.last_pass - 1 : for_means;; ++pass) {
      if (sample >= 0) make_pass(block, holder, slots, sample, pass, exchange.totals());
      if (pass == job.last_pass) break;
      sync_holders();
      post_sums(block, holder, slots, exchange, sample, pass);
      if (sample < 0) break;
      exchange.finish();
    }
  }
  if (job.last_pass == for_loss) {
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
    clear_board(block);
    arrival = grid.barrier_arrive();
  } else {
    __syncthreads();
  }
  const auto await_clear_board = [&] {
    // NOLINTNEXTLINE(*-move-const-arg): it takes an rvalue
    if (shares_samples) grid.barrier_wait(std::move(arrival));
  };
  const int helper = (block.warp * warp_size) - holders;
  if (helper >= 0 && helper < job.tiling.loaders()) return load_tiles(block, await_clear_board);
  await_clear_board();
  if (helper >= 0) return gather_sums(block);
  work_on_tiles<T, rows>(block);
}

}  // namespace streamlap::kernels::loss
