#pragma once

#include "kernels/pixel_loss/on_chip/stages.cuh"
#include "kernels/pixel_loss/on_chip/vector_copy.cuh"

// How the producer warps fill a stage with a tile: its mask, its sample's pivots and its values.
namespace streamlap::kernels::loss {

template <class T>
__device__ void copy_header(const Params<T>& params, const ProducerWarps& producers,
                            const Tile& tile, int sample, const StageView& stage) {
  const std::uint8_t* mask = params.batch.mask + tile.first_in_mask;
  copy_along_runs(
      Runs<std::uint8_t>{stage.mask, mask, params.mask_end, 1,
                         vectors_touched(tile.samples * tile.pixels, misalignment_of(mask))},
      producers);
  if (params.tiling.path == LossPath::one_tile) return;
  const T* pivots =
      params.batch.features + (std::size_t{1} * sample * params.channels * params.pixels);
#pragma unroll 1
  for (int channel = producers.rank(); channel < params.channels; channel += producers.threads()) {
    cp_async<sizeof(T)>(shared_pointer<T>(stage.pivots) + channel,
                        offset_by(pivots, params.pixels, channel));
  }
}

template <class T>
__device__ Runs<T> values_of(const Params<T>& params, const Tile& tile, const StageView& stage) {
  const int rows = tile.samples * params.channels;
  const int run_values = (params.copy.is_one_run ? rows : 1) * tile.pixels;
  return {.to = stage.values,
          .from = params.batch.features + tile.first,
          .array_end = params.features_end,
          .count = params.copy.is_one_run ? 1 : rows,
          .columns = vectors_touched(run_values * int{sizeof(T)}, params.copy.max_misalignment),
          .stride = params.pixels,
          .pitch = params.tiling.tile.pitch};
}

// The part before a cut, or after it. A single run is cut between vectors, and several between
// runs.
template <class T>
__device__ Runs<T> side_of(Runs<T> runs, bool is_one_run, int cut, bool after) {
  const int size = is_one_run ? runs.columns : runs.count;
  const int before = min(cut, size);
  (is_one_run ? runs.columns : runs.count) = after ? size - before : before;
  const unsigned skipped = after ? before : 0;
  runs.to += skipped * (is_one_run ? VectorCopy<T>::units : runs.pitch) * unsigned{sizeof(T)};
  runs.from = offset_by(runs.from, is_one_run ? VectorCopy<T>::units : runs.stride, skipped);
  return runs;
}

// Bytes that overlap the other stage are copied last, once that is empty too. Until then, a
// prefetch keeps DRAM busy.
template <class T>
__device__ void fill_stage(const Params<T>& params, const ProducerWarps& producers,
                           StageRing<T>& stages, const Tile& tile, int sample) {
  const CopyPlan& plan = params.copy;
  const StageView stage = stages.view_of(tile);
  const bool overlaps = params.tiling.shared.overlap_bytes() > 0;
  stages.producer_acquire();
  copy_header(params, producers, tile, sample, stage);
#pragma unroll 1
  for (int late = 0; late <= int{overlaps}; ++late) {
    Runs<T> runs = values_of(params, tile, stage);
    if (overlaps) {
      runs = side_of(runs, plan.is_one_run, stages.is_first() ? plan.cuts[0] : plan.cuts[1],
                     stages.is_first() == (late == 1));
    }
    if (late == 1 && !stages.is_at_start()) {
      prefetch_start(runs, plan, producers);
      stages.producer_acquire_overlap();
    }
    if (plan.across_runs) {
      copy_across_runs(runs, plan, producers);
    } else {
      copy_along_runs(runs, producers);
    }
  }
  stages.producer_commit(stage);
}

}  // namespace streamlap::kernels::loss
