#pragma once

#include <cooperative_groups.h>

#include "kernels/pixel_loss/on_chip/consumer.cuh"
#include "kernels/pixel_loss/on_chip/producer.cuh"
#include "kernels/pixel_loss/on_chip/staged_store.cuh"

// A persistent, warp-specialised kernel with one block per multiprocessor. It keeps a tile in
// registers during the all-reduce of the sample's sums, so the features come from DRAM only once.
// tiling.hpp explains the warps' roles with an example.
namespace streamlap::kernels::loss {

// Data that will not be read again is evicted first, so that L2 keeps the workspace and other
// tiles.
template <class T>
__device__ Eviction eviction_for(const Params<T>& params, int pass, int step) {
  const bool stays_in_registers =
      step == params.tiling.tiles_per_block - 1 && (pass + 1 == params.last_pass || step == 0);
  return pass == params.last_pass || stays_in_registers ? Eviction::first : Eviction::normal;
}

// Calls `join_consumers` once, when the first tile's copies have been issued.
template <class T>
__device__ void run_producer(const BlockContext<T>& block, auto join_consumers) {
  const Params<T>& params = block.params;
  const Tiling& tiling = params.tiling;
  StageRing stages(block);
  bool has_joined = false;
#pragma unroll 1
  for (int sample = block.group * tiling.tile.samples; sample < params.samples;
       sample += params.stride()) {
#pragma unroll 1
    for (int pass = means_pass; pass <= params.last_pass; ++pass) {
#pragma unroll 1
      for (int step = pass == means_pass ? 0 : 1; step < tiling.tiles_per_block; ++step) {
        const ProducerWarps producers{
            block.warp - (consumer_threads / warp_size), tiling.producer_threads() / warp_size,
            tiling.throttles_producers(), eviction_policy(eviction_for(params, pass, step))};
        fill_stage(params, producers, stages, Tile(block, sample, pass, step), sample);
        if (!has_joined) join_consumers();
        has_joined = true;
      }
    }
  }
  cp_async_wait();
}

// Where a block looks ahead, its reducer warps finish each all-reduce that its consumers start.
template <class T>
__device__ void run_reducer(const BlockContext<T>& block) {
  const Params<T>& params = block.params;
  unsigned number = 0;
#pragma unroll 1
  for (int sample = block.group * params.tiling.tile.samples; sample < params.samples;
       sample += params.stride()) {
#pragma unroll 1
    for (int pass = means_pass; pass < params.last_pass; ++pass) {
      const Epoch<T> epoch{block, number++};
      named_barrier_sync(epoch.published_barrier(), epoch.barrier_threads);
      reduce_across_blocks<reducer_threads>(epoch);
      named_barrier_arrive(epoch.reduced_barrier(), epoch.barrier_threads);
    }
  }
}

template <class T, int rows>
__device__ void write_gradient(const BlockContext<T>& block, Consumer<T, rows>& consumer,
                               StageRing<T>& stages, const Tile& tile) {
  consumer.find_gradient();
  if (!block.params.tiling.staged_store) return consumer.store(tile);
  const StageView stage = stages.consumer_wait();
  consumer.store_to_stage(stage);
  sync_consumers();
  store_from_stage(block.params, stage, tile);
  stages.consumer_release();
}

// One pass over the block's tiles of a sample. Later passes begin with the tile still in registers.
template <class T, int rows>
__device__ void run_pass(const BlockContext<T>& block, Consumer<T, rows>& consumer,
                         StageRing<T>& stages, int sample, int pass, int totals) {
  const Params<T>& params = block.params;
  consumer.use_totals_at(totals);
  int step = 0;
#pragma unroll 1
  do {
    const bool loads = pass == means_pass || step > 0;
    if (loads) {
      consumer.load(stages.consumer_wait());
      if (!params.tiling.staged_store) stages.consumer_release();
    }
    // A tile that is reloaded for the gradient needs its residuals again.
    if (pass == loss_pass || (pass == gradient_pass && loads)) {
      if (loads) sync_consumers();  // the previous distances have been read
      consumer.find_hinges(params.last_pass == gradient_pass, step > 0);
    }
    if (pass < params.last_pass && (pass > means_pass || !params.tiling.looks_ahead))
      consumer.sum_classes(step > 0);
    if (pass == gradient_pass)
      write_gradient(block, consumer, stages, Tile(block, sample, pass, step));
  } while (++step < params.tiling.tiles_per_block);
}

// Follows a pass. A sample's last all-reduce is accompanied by the latest losses and, if the block
// looks ahead, by the next sample's first all-reduce.
template <class T, int rows>
__device__ void start_all_reduces(const BlockContext<T>& block, Consumer<T, rows>& consumer,
                                  const StageRing<T>& stages, AllReduce<T>& all_reduce, int sample,
                                  int pass) {
  const Params<T>& params = block.params;
  const bool looks_ahead = params.tiling.looks_ahead;
  const bool is_last_all_reduce = pass + 1 == params.last_pass;
  const int finished = params.last_pass == gradient_pass ? sample : sample - params.stride();
  if (is_last_all_reduce && finished >= 0) reduce_losses(block, finished);
  if (sample >= 0 && (pass > means_pass || !looks_ahead)) {
    all_reduce.start();
    if (looks_ahead) sync_consumers();  // the lane groups' sums have been read
  }
  if (is_last_all_reduce && looks_ahead && sample + params.stride() < params.samples) {
    consumer.sum_classes_in(stages.consumer_wait());
    sync_consumers();
    all_reduce.start();
  }
}

template <class T, int rows>
__device__ void run_consumer(const BlockContext<T>& block) {
  const Params<T>& params = block.params;
  const Tiling& tiling = params.tiling;
  const int stride = params.stride();
  Consumer<T, rows> consumer(block);
  StageRing stages(block);
  AllReduce all_reduce(block);
  // To look ahead at the first sample, the loop starts one round early, with no tile in registers.
  int sample = (block.group * tiling.tile.samples) - (tiling.looks_ahead ? stride : 0);
#pragma unroll 1
  for (; sample < params.samples; sample += stride) {
#pragma unroll 1
    for (int pass = sample < 0 ? params.last_pass - 1 : means_pass;; ++pass) {
      if (sample >= 0) run_pass(block, consumer, stages, sample, pass, all_reduce.totals());
      if (pass == params.last_pass) break;
      sync_consumers();
      start_all_reduces(block, consumer, stages, all_reduce, sample, pass);
      if (sample < 0) break;
      all_reduce.finish();
    }
  }
  if (params.last_pass == loss_pass) {
    sync_consumers();
    reduce_losses(block, sample - stride);
  }
  if (tiling.blocks_per_sample > 1) sum_block_losses(block);
}

template <class T, int rows>
__global__ void __launch_bounds__(block_threads, 1)
    on_chip_loss(const __grid_constant__ Params<T> params) {
  const BlockContext<T> block{params};
  const bool shares_samples = params.tiling.blocks_per_sample > 1;
  StageRing(block).init();
  // No block may poll the workspace before all have cleared it.
  const auto grid = cooperative_groups::this_grid();
  cooperative_groups::grid_group::arrival_token arrival{};
  if (shares_samples) {
    clear_workspace(block);
    arrival = grid.barrier_arrive();
  } else {
    __syncthreads();
  }
  const auto wait_for_clear_workspace = [&] {
    // NOLINTNEXTLINE(*-move-const-arg): it takes an rvalue
    if (shares_samples) grid.barrier_wait(std::move(arrival));
  };
  const int support_rank = (block.warp * warp_size) - consumer_threads;
  if (support_rank >= 0 && support_rank < params.tiling.producer_threads())
    return run_producer(block, wait_for_clear_workspace);
  wait_for_clear_workspace();
  if (support_rank >= 0) return run_reducer(block);
  run_consumer<T, rows>(block);
}

}  // namespace streamlap::kernels::loss
