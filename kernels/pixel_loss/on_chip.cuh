#pragma once

#include <cooperative_groups.h>

#include "kernels/pixel_loss/exchange.cuh"
#include "kernels/pixel_loss/tile_hinges.cuh"
#include "kernels/pixel_loss/tile_sums.cuh"

// One persistent block a multiprocessor, made of teams. A team holds a tile in shared memory while
// the sample's other tiles, on other multiprocessors, report their sums; so the features come from
// DRAM once. While one team waits, another loads.
namespace streamlap::kernels::loss {

// Takes a team through its items. With `walks`, an item can have several tiles.
template <class T, int packs, bool walks>
class Worker {
 public:
  __device__ explicit Worker(const Job<T>& job) : member_(job), warps_before_(warp_in_block()) {}

  __device__ void prefetch_first() const {
    if (member_.team < max(member_.job.tiling.turns_ahead, 1)) prefetch_item(member_, first_item());
  }

  __device__ void run() {
    const Job<T>& job = member_.job;
#pragma unroll 1
    for (int item = first_item(); item < job.items; item += job.tiling.teams * gridDim.x)
      work_on(item);
    member_.sync_team();
    tile_loss_.report(member_);
  }

 private:
  __device__ int first_item() const {
    return static_cast<int>((member_.team * gridDim.x) + blockIdx.x);
  }

  // Each pass walks the item's tiles the other way, and so begins with the one that the team holds
  // and goes on to those that L2 is likeliest to have.
  __device__ void work_on(int item) {
    const Place place = place_of(member_.job, item);
    constexpr int unrolled = walks ? 1 : 3;
#pragma unroll unrolled
    for (int pass = for_means; pass <= for_gradient; ++pass) {
      ByClass<T> terms{};
#pragma unroll 1
      for (int step = 0; step < rounds(); ++step) visit(item, place, pass, step, terms);
      if (pass == for_loss) {
        tile_loss_.leave(
            member_, place,
            (terms.negative * weights_.negative) + (terms.positive * weights_.positive), gap_);
      }
      if (is_last(pass)) break;
      exchange(place, pass);
    }
  }

  __device__ int rounds() const { return walks ? member_.job.tiling.rounds : 1; }
  __device__ bool is_last(int pass) const {
    return pass == for_gradient || (pass == for_loss && member_.job.last_pass == for_loss);
  }

  __device__ void visit(int item, Place place, int pass, int step, ByClass<T>& terms) {
    const Tiling& tiling = member_.job.tiling;
    const Share share(member_, place, pass == for_loss ? rounds() - 1 - step : step);
    const bool loads = pass == for_means || step > 0;
    if (loads) load(share, is_last(pass) || step == rounds() - 1);
    if (!walks && loads && tiling.turns_ahead > 0) {
      prefetch_item(member_, item + (tiling.turns_ahead * gridDim.x));
    }
    // A tile that comes back for the gradient has lost its pixels' bits.
    if (pass == for_loss || (pass == for_gradient && loads)) {
      if (loads && tiling.warps_a_pixel > 1) member_.sync_team();
      add_pixel_hinges(member_, bits_, terms);
    }
    if (!is_last(pass)) sum_classes(member_, bits_, step > 0);
    if (pass == for_gradient) write_gradient(member_, share, gradient_scales(), bits_);
  }

  __device__ void exchange(Place place, int pass) {
    const Job<T>& job = member_.job;
    member_.sync_team();
    tile_loss_.report(member_);
    ByClass<T>* lines = board_of(job, place.sample) + job.board_starts[pass];
    post_sums(member_, place.tile, lines);
    if (job.tiling.tiles > 1) receive_totals(member_, place.tile, lines);
    member_.sync_team();
    if (pass == for_means) {
      find_means();
    } else {
      find_gradient_offsets();
    }
  }

  __device__ void load(const Share& share, bool is_last_read) {
    LoadQueue::wait_until_landed(warps_before_ + 1 - member_.job.tiling.warps_loading);
    // What will not be read again leaves L2 first, so that the boards and other tiles stay.
    start_loading(member_, share, is_last_read ? Eviction::first : Eviction::normal);
    bits_ = read_mask(member_, share);
    LoadQueue::land();
    warps_before_ += blockDim.x / warp_size;
  }

  __device__ void find_means() {
    weights_ = reciprocals(total_of(member_, 0));
    // With an empty class there is no centre hinge.
    gap_ = weights_.negative == 0 || weights_.positive == 0
               ? cuda::std::numeric_limits<T>::infinity()
               : 0;
    for_own_totals(member_, [&](int row, ByClass<T> sums) {
      const ByClass<T> mean = means_of(sums, weights_);
      member_.means()[row] = mean;
      gap_ = fma(mean.positive - mean.negative, mean.positive - mean.negative, gap_);
    });
  }

  __device__ ByClass<T> gradient_scales() const {
    return {member_.job.gradient_scale * weights_.negative,
            member_.job.gradient_scale * weights_.positive};
  }

  __device__ void find_gradient_offsets() const {
    const ByClass<T> counts = total_of(member_, 0);
    const ByClass<T> scales = gradient_scales();
    const bool too_close = tile_loss_.centres_too_close(member_);
    for_own_totals(member_, [&](int row, ByClass<T> active) {
      const ByClass<T> offset =
          gradient_offsets(member_.means()[row], weights_, active, counts, too_close);
      member_.sums()[row] = {scales.negative * offset.negative, scales.positive * offset.positive};
    });
  }

  Member<T, packs> member_;
  int warps_before_;  // this warp's next load, in the block's queue
  PixelBits bits_;
  ByClass<T> weights_{};  // 1 / each class's size
  T gap_ = 0;             // between the centres, over this thread's channels
  TileLoss<T, packs> tile_loss_;
};

template <class T>
__device__ void collect_losses(const Job<T>& job) {
#pragma unroll 1
  for (unsigned sample = (warp_in_block() * gridDim.x) + blockIdx.x; sample < job.samples;
       sample += grid_threads() / warp_size) {
    const T loss = sum_over_warp(
        collect_as_warp(board_of(job, sample), lane(), warp_size, job.tiling.tiles).negative);
    if (lane() == 0) job.batch.losses[sample] = loss;
  }
}

// The channels that pad a tile are never written.
__device__ inline void clear_shared_memory(int bytes) {
  auto* words = reinterpret_cast<uint4*>(dynamic_shared());
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < bytes / sizeof(uint4); i += blockDim.x) words[i] = {};
}

template <class T, int packs, bool walks>
__global__ void __launch_bounds__(most_block_threads, 1)
    on_chip_loss(const __grid_constant__ Job<T> job) {
  const Tiling& tiling = job.tiling;
  const bool shares = tiling.tiles > 1;
  const auto grid = cooperative_groups::this_grid();
  cooperative_groups::grid_group::arrival_token arrival{};
  // No team may post before the boards are empty.
  if (shares) {
    empty_boards(job.boards, job.batch.samples * job.board_entries);
    arrival = grid.barrier_arrive();
  }
  Worker<T, packs, walks> worker(job);
  if (shares) worker.prefetch_first();
  if (tiling.shape.channels() > job.channels) {
    clear_shared_memory(tiling.shared_bytes());
  } else if (threadIdx.x == 0) {
    LoadQueue::reset();
  }
  if (shares)
    grid.barrier_wait(std::move(arrival));  // NOLINT(*-move-const-arg): it takes an rvalue
  __syncthreads();

  worker.run();
  if (shares) collect_losses(job);
}

}  // namespace streamlap::kernels::loss
