#pragma once

#include "kernels/pixel_loss/on_chip/cross_block_reduce.cuh"

// The reductions from lane groups' sums to a sample's totals, and from threads' losses to its loss.
namespace streamlap::kernels::loss {

// The consumer warps' side of the all-reduce of class sums. All consumer threads make the same
// calls.
template <class T>
class AllReduce {
 public:
  __device__ explicit AllReduce(const BlockContext<T>& block) : block_(block) {}

  // Reduces the lane groups' sums, which must be complete, and publishes the block's.
  __device__ void start() {
    const Params<T>& params = block_.params;
    const Epoch<T> epoch{block_, started_++};
    auto* totals = block_.template shared<ByClass<T>>(epoch.totals());
    reduce_columns(block_, params.sums, keep_in_register(threadIdx.x), block_.warp,
                   [&](unsigned row, ByClass<T> sums) {
                     if (params.tiling.blocks_per_sample > 1)
                       return publish(epoch.entry(block_.rank, row), sums, epoch.parity());
                     totals[row] = sums;
                   });
    if (params.tiling.looks_ahead)
      named_barrier_arrive(epoch.published_barrier(), epoch.barrier_threads);
  }

  // Waits for the oldest all-reduce in flight. It also synchronises the consumer warps.
  __device__ void finish() {
    const Epoch<T> epoch{block_, finished_++};
    const Tiling& tiling = block_.params.tiling;
    if (tiling.blocks_per_sample > 1 && !tiling.looks_ahead)
      reduce_across_blocks<consumer_threads>(epoch);
    named_barrier_sync(epoch.reduced_barrier(),
                       tiling.looks_ahead ? epoch.barrier_threads : consumer_threads);
  }

  // The shared-memory offset of the latest finished totals over all pixels, not only active ones.
  __device__ int totals() const {
    const unsigned latest = finished_ - 1;
    return Epoch<T>{block_, block_.params.last_pass == gradient_pass ? latest & ~1U : latest}
        .totals();
  }

 private:
  BlockContext<T> block_;
  unsigned started_ = 0;
  unsigned finished_ = 0;
};

// Reduces the consumer threads' losses, which must be complete. The result goes to the batch or, if
// several blocks share the sample, to the global workspace.
template <class T>
__device__ void reduce_losses(const BlockContext<T>& block, int first) {
  const Params<T>& params = block.params;
  const auto emit = [&](unsigned sample, ByClass<T> sums) {
    const auto [pixel_terms, gap] = sums;
    // The comparison lets a NaN propagate.
    const T centre_hinge = gap > params.beta ? 0 : params.beta - gap;
    block.template shared<T>(params.tiling.shared.centre_hinges)[sample] = centre_hinge;
    const T loss = pixel_terms + (block.rank == 0 ? centre_hinge : 0);
    if (params.tiling.blocks_per_sample > 1) {
      publish(workspace_of(params, first) + block.rank, {loss, 0}, 0);
    } else if (first + sample < params.samples) {
      params.batch.losses[first + sample] = loss;
    }
  };
  // Starts from the last warp, since the first ones have an all-reduce to begin.
  constexpr int last_warp = (consumer_threads / warp_size) - 1;
  reduce_columns(block, params.losses, keep_in_register(threadIdx.x) ^ (last_warp * warp_size),
                 last_warp - block.warp, emit);
}

template <class T>
__device__ void sum_block_losses(const BlockContext<T>& block) {
  const Params<T>& params = block.params;
#pragma unroll 1
  for (unsigned sample = (block.warp * gridDim.x) + blockIdx.x; sample < params.samples;
       sample += gridDim.x * (consumer_threads / warp_size)) {
    const T loss = warp_sum(poll_and_sum<warp_size, max_blocks_per_sample / warp_size>(
                                workspace_of(params, sample) + lane_id(),
                                ceil_div(params.tiling.blocks_per_sample - lane_id(), warp_size), 0)
                                .negative);
    if (lane_id() == 0) params.batch.losses[sample] = loss;
  }
}

}  // namespace streamlap::kernels::loss
