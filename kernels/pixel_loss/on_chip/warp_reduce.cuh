#pragma once

#include "kernels/pixel_loss/arithmetic.cuh"

// Reductions over groups of neighbouring lanes, whose size is known only at run time. All lanes of
// a warp must call them together.
namespace streamlap::kernels::loss {

template <class Value>
__device__ Value shuffle_xor(Value value, int distance) {
  return __shfl_xor_sync(full_mask, value, distance);
}
template <class T>
__device__ ByClass<T> shuffle_xor(ByClass<T> value, int distance) {
  return {shuffle_xor(value.negative, distance), shuffle_xor(value.positive, distance)};
}

// Each lane gets the sum over its group of 2^`log_lanes` lanes.
template <class Value>
__device__ Value group_sum(Value value, int log_lanes) {
#pragma unroll
  for (int level = 0; (1 << level) < warp_size; ++level) {
    if (level >= log_lanes) break;
    value += shuffle_xor(value, 1 << level);
  }
  return value;
}

// Each lane gets the group's counts, and its sums for every 2^`log_lanes`th row from the lane's
// rank on. Each level halves the rows in a lane, so eight rows take nine shuffles and not forty.
template <int rows, int level = 0, class T>
__device__ void group_reduce_scatter(ByClass<T>* sums, unsigned& counts, unsigned lane,
                                     int log_lanes) {
  if constexpr ((1 << level) < warp_size) {
    if (level >= log_lanes) return;
    const bool upper = (lane & (1U << level)) != 0;
    counts += shuffle_xor(counts, 1 << level);
#pragma unroll
    for (int i = 0; i < rows; i += 2) {
      const ByClass<T> low = sums[i];
      const ByClass<T> high = sums[min(i + 1, rows - 1)];
      sums[i / 2] = upper ? high : low;
      sums[i / 2] += shuffle_xor(upper ? low : high, 1 << level);
    }
    group_reduce_scatter<(rows + 1) / 2, level + 1>(sums, counts, lane, log_lanes);
  }
}

}  // namespace streamlap::kernels::loss
