#pragma once

#include "kernels/pixel_loss/gather.cuh"

// How the groups' sums become a sample's totals, and the holders' losses a sample's loss.
namespace streamlap::kernels::loss {

// The holders' side. All of them make the same calls.
template <class T>
class Exchange {
 public:
  __device__ explicit Exchange(const Block<T>& block) : block_(block) {}

  // The groups' sums must be complete.
  __device__ void start() {
    const Job<T>& job = block_.job;
    const Turn<T> turn{block_, started_++};
    auto* totals = block_.template shared<ByClass<T>>(turn.totals());
    add_up(block_, job.sums, kept_in_register(threadIdx.x), block_.warp,
           [&](unsigned row, ByClass<T> sums) {
             if (job.tiling.parts > 1)
               return post(turn.entry(block_.part, row), sums, turn.parity());
             totals[row] = sums;
           });
    if (job.tiling.looks_ahead) arrive_at_barrier(turn.posted(), turn.both);
  }

  // Of the oldest that was started. It is a barrier for the holders.
  __device__ void finish() {
    const Turn<T> turn{block_, finished_++};
    const Tiling& tiling = block_.job.tiling;
    if (tiling.parts > 1 && !tiling.looks_ahead) gather<holders>(turn);
    sync_barrier(turn.gathered(), tiling.looks_ahead ? turn.both : holders);
  }

  // Where the totals over all pixels are, of the latest sample that has them.
  __device__ int totals() const {
    const unsigned latest = finished_ - 1;
    return Turn<T>{block_, block_.job.last_pass == for_gradient ? latest & ~1U : latest}.totals();
  }

 private:
  Block<T> block_;
  unsigned started_ = 0;
  unsigned finished_ = 0;
};

// From the holders' losses, which must be complete: to the batch or, where blocks share a sample,
// to the board.
template <class T>
__device__ void report_losses(const Block<T>& block, int first) {
  const Job<T>& job = block.job;
  // From the last warp down, since the first have an exchange to begin.
  constexpr int last_warp = (holders / warp_size) - 1;
  add_up(block, job.losses, kept_in_register(threadIdx.x) ^ (last_warp * warp_size),
         last_warp - block.warp, [&](unsigned sample, ByClass<T> sums) {
           const auto [pixel_terms, gap] = sums;
           // Written so that a NaN stays in.
           const T centre_hinge = gap > job.beta ? 0 : job.beta - gap;
           block.template shared<T>(job.tiling.shared.centre_hinges)[sample] = centre_hinge;
           const T loss = pixel_terms + (block.part == 0 ? centre_hinge : 0);
           if (job.tiling.parts > 1) {
             post(board_of(job, first) + block.part, {loss, 0}, 0);
           } else if (first + sample < job.samples) {
             job.batch.losses[first + sample] = loss;
           }
         });
}

template <class T>
__device__ void collect_losses(const Block<T>& block) {
  const Job<T>& job = block.job;
#pragma unroll 1
  for (unsigned sample = (block.warp * gridDim.x) + blockIdx.x; sample < job.samples;
       sample += gridDim.x * (holders / warp_size)) {
    const T loss = sum_over_warp(
        collect<warp_size, most_parts_a_sample / warp_size>(
            board_of(job, sample) + lane(), ceil_div(job.tiling.parts - lane(), warp_size), 0)
            .negative);
    if (lane() == 0) job.batch.losses[sample] = loss;
  }
}

}  // namespace streamlap::kernels::loss
