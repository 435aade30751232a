#pragma once

#include "kernels/pixel_loss/team.cuh"

// The class sums of a tile in shared memory. Whole warps call every function here.
namespace streamlap::kernels::loss {

// Leaves each lane one of `count` rows, summed over `count` lanes, and returns which.
template <int count, class T>
__device__ int fold_rows(T* values, int distance) {
  if constexpr (count == 1) {
    return 0;
  } else {
    fold<count>(values, distance);
    return ((lane() & distance) != 0 ? count / 2 : 0) + fold_rows<count / 2>(values, 2 * distance);
  }
}

// The part's class sums of `count` rows. Odd lanes end up with the positive class and even ones
// with the negative, and the rows share one butterfly: eight take 16 shuffles in place of 80.
template <int count, class T, int packs>
__device__ void sum_rows(const Member<T, packs>& member, const PixelBits& bits, int first_row,
                         bool adds) {
  const bool odd = lane() % 2 != 0;
  const unsigned kept_bits = bits.summed & (odd ? bits.positive : ~bits.positive);
  const unsigned sent_bits = bits.summed & ~kept_bits;
  T kept[count] = {};
  T sent[count] = {};
  T pivots[count];
#pragma unroll
  for (int row = 0; row < count; ++row) pivots[row] = member.pivots()[first_row + row];
#pragma unroll
  for (int pack = 0; pack < packs; ++pack) {
    Pack<T> loaded[count];
#pragma unroll
    for (int row = 0; row < count; ++row) loaded[row] = member.pack(first_row + row, pack);
#pragma unroll
    for (int i = 0; i < member.size; ++i) {
      const bool keeps = has_bit(kept_bits, pixel_bit(pack, i));
      const bool sends = has_bit(sent_bits, pixel_bit(pack, i));
#pragma unroll
      for (int row = 0; row < count; ++row) {
        const T value = loaded[row].values[i] - pivots[row];
        add_if(keeps, kept[row], value);
        add_if(sends, sent[row], value);
      }
    }
  }

#pragma unroll
  for (int row = 0; row < count; ++row) kept[row] += from_lane_at(sent[row], 1);
  const int row = first_row + fold_rows<count>(kept, 2);
  const T sum = sum_over_lanes<2 * count>(kept[0], member.shape().lanes);
  T& entry = reinterpret_cast<T*>(member.sums() + row)[lane() % 2];
  if (member.part_lane < 2 * count) entry = adds ? entry + sum : sum;
}

// With `adds`, they join the sums of earlier tiles.
template <class T, int packs>
__device__ void sum_classes(const Member<T, packs>& member, const PixelBits& bits, bool adds) {
  in_batches<rows_summed_at_once(packs)>(
      0, member.shape().rows,
      [&]<int count>(int first) { sum_rows<count>(member, bits, first, adds); },
      member.shape().lanes / 2);

  // Only the first group's warps count the pixels.
  if (member.warp >= member.job.tiling.parts) return;
  const unsigned both = sum_over_lanes(
      __popc(bits.summed & ~bits.positive) + (__popc(bits.summed & bits.positive) << 16U),
      member.shape().lanes);
  if (member.first_channel != 0 || member.part_lane != 0) return;
  ByClass<T> counts{static_cast<T>(both & 0xFFFFU), static_cast<T>(both >> 16U)};
  if (adds) counts += member.sums()[-1];
  member.sums()[-1] = counts;
}

}  // namespace streamlap::kernels::loss
