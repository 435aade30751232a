#pragma once

#include "kernels/pixel_loss/values.cuh"

// Sums over groups of neighbouring lanes, of a size known only at run time. Whole warps call these.
namespace streamlap::kernels::loss {

template <class Value>
__device__ Value from_lane_at(Value value, int distance) {
  return __shfl_xor_sync(whole_warp, value, distance);
}
template <class T>
__device__ ByClass<T> from_lane_at(ByClass<T> value, int distance) {
  return {from_lane_at(value.negative, distance), from_lane_at(value.positive, distance)};
}

// Over each run of 2^`log_lanes` lanes.
template <class Value>
__device__ Value sum_over_lanes(Value value, int log_lanes) {
#pragma unroll
  for (int level = 0; (1 << level) < warp_size; ++level) {
    if (level >= log_lanes) break;
    value += from_lane_at(value, 1 << level);
  }
  return value;
}

// Leaves the lane with the group's sums for the rows `lane`, `lane + lanes` and so on, and with its
// counts. Each level halves what a lane holds, so eight rows take nine exchanges and not forty.
template <int rows, int level = 0, class T>
__device__ void fold_over_group(ByClass<T>* sums, unsigned& counts, unsigned lane, int log_lanes) {
  if constexpr ((1 << level) < warp_size) {
    if (level >= log_lanes) return;
    const bool upper = (lane & (1U << level)) != 0;
    counts += from_lane_at(counts, 1 << level);
#pragma unroll
    for (int i = 0; i < rows; i += 2) {
      const ByClass<T> low = sums[i];
      const ByClass<T> high = sums[min(i + 1, rows - 1)];
      sums[i / 2] = upper ? high : low;
      sums[i / 2] += from_lane_at(upper ? low : high, 1 << level);
    }
    fold_over_group<(rows + 1) / 2, level + 1>(sums, counts, lane, log_lanes);
  }
}

}  // namespace streamlap::kernels::loss
