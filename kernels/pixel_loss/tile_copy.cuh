#pragma once

#include "kernels/pixel_loss/chunk_copy.cuh"
#include "kernels/pixel_loss/slots.cuh"

// How the loaders fill a slot with a tile: its mask, its sample's pivots and its values.
namespace streamlap::kernels::loss {

template <class T>
__device__ void copy_header(const Job<T>& job, const Loaders& loaders, const Tile& tile, int sample,
                            const Landing& landing) {
  const std::uint8_t* mask = job.batch.mask + tile.first_in_mask;
  copy_along(Runs<std::uint8_t>{landing.mask, mask, job.mask_end, 1,
                                chunks_touched(tile.samples * tile.pixels, skew_of(mask))},
             loaders);
  if (job.tiling.path == LossPath::one_tile) return;
  const T* pivots = job.batch.features + (std::size_t{1} * sample * job.channels * job.pixels);
#pragma unroll 1
  for (int channel = loaders.rank(); channel < job.channels; channel += loaders.threads()) {
    start_copy<sizeof(T)>(at_shared_address<T>(landing.pivots) + channel,
                          advanced(pivots, job.pixels, channel));
  }
}

template <class T>
__device__ Runs<T> values_of(const Job<T>& job, const Tile& tile, const Landing& landing) {
  const int rows = tile.samples * job.channels;
  const int run_values = (job.copy.is_one_run ? rows : 1) * tile.pixels;
  return {.to = landing.values,
          .from = job.batch.features + tile.first,
          .array_end = job.features_end,
          .count = job.copy.is_one_run ? 1 : rows,
          .columns = chunks_touched(run_values * int{sizeof(T)}, job.copy.most_skew),
          .stride = job.pixels,
          .pitch = job.tiling.tile.pitch};
}

// What lies before a cut, or after it. One run is cut between chunks, and several between runs.
template <class T>
__device__ Runs<T> side_of(Runs<T> runs, bool is_one_run, int cut, bool after) {
  const int size = is_one_run ? runs.columns : runs.count;
  const int before = min(cut, size);
  (is_one_run ? runs.columns : runs.count) = after ? size - before : before;
  const unsigned skipped = after ? before : 0;
  runs.to += skipped * (is_one_run ? Chunk<T>::units : runs.pitch) * unsigned{sizeof(T)};
  runs.from = advanced(runs.from, is_one_run ? Chunk<T>::units : runs.stride, skipped);
  return runs;
}

// Bytes that the slot has in common with the other come last, when that is empty too. Until then,
// a prefetch keeps DRAM busy.
template <class T>
__device__ void fill_slot(const Job<T>& job, const Loaders& loaders, Slots<T>& slots,
                          const Tile& tile, int sample) {
  const CopyPlan& plan = job.copy;
  const Landing landing = slots.landing(tile);
  const bool has_late = job.tiling.shared.common_bytes() > 0;
  slots.wait_until_empty();
  copy_header(job, loaders, tile, sample, landing);
#pragma unroll 1
  for (int late = 0; late <= int{has_late}; ++late) {
    Runs<T> runs = values_of(job, tile, landing);
    if (has_late) {
      runs = side_of(runs, plan.is_one_run, slots.is_first() ? plan.cuts[0] : plan.cuts[1],
                     slots.is_first() == (late == 1));
    }
    if (late == 1 && !slots.is_at_start()) {
      prefetch_start(runs, job, loaders);
      slots.wait_until_other_is_empty();
    }
    if (plan.goes_down) {
      copy_down(runs, job, loaders);
    } else {
      copy_along(runs, loaders);
    }
  }
  slots.fill(landing);
}

}  // namespace streamlap::kernels::loss
