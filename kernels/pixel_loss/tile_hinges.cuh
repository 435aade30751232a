#pragma once

#include "kernels/pixel_loss/tile_io.cuh"

// The loss and the gradient of a tile in shared memory. Whole teams call every function here.
namespace streamlap::kernels::loss {

template <class T, int packs>
__device__ Pack<T> residuals(const Member<T, packs>& member, int row, int nth, unsigned positive) {
  Pack<T> pack = member.pack(row, nth);
  const T pivot = member.pivots()[row];
  const ByClass<T> mean = member.means()[row];
#pragma unroll
  for (int i = 0; i < member.size; ++i)
    pack.values[i] = (pack.values[i] - pivot) - mean.of(has_bit(positive, pixel_bit(0, i) << nth));
  return pack;
}

// Every group gets the same bits: by shuffles within a warp, and through the mailbox between warps.
// The team must have met at a barrier since it last read the mailbox.
template <class T, int packs>
__device__ void sum_over_groups(const Member<T, packs>& member, Pack<T> (&sums)[packs]) {
  const Tiling& tiling = member.job.tiling;
  const int lanes = member.shape().lanes;
#pragma unroll
  for (Pack<T>& sum : sums) sum = sum_over_lanes(sum, lanes, member.shape().threads());
  if (tiling.warps_a_pixel == 1) return;

  auto* mailbox = member.template mailbox<Pack<T>>();
  const int entries = tiling.warps_a_pixel * lanes;  // for each pack
#pragma unroll
  for (int pack = 0; pack < packs; ++pack) {
    if (lane() < lanes)
      mailbox[(pack * entries) + (member.warp * tiling.part_lanes) + lane()] = sums[pack];
    sums[pack] = {};
  }
  member.sync_team();
  for_each_row<rows_at_once(4, packs)>(tiling.warps_a_pixel, [&](int warp) {
#pragma unroll
    for (int pack = 0; pack < packs; ++pack)
      sums[pack] += mailbox[(pack * entries) + (warp * lanes) + member.group_lane];
  });
}

// Adds this thread's pixels' terms, not yet weighted. Those within the margin are no longer
// `summed`.
template <class T, int packs>
__device__ void add_pixel_hinges(const Member<T, packs>& member, PixelBits& bits,
                                 ByClass<T>& terms) {
  constexpr int size = Pack<T>::size;
  Pack<T> distances[packs] = {};
  for_each_row<rows_at_once(8, packs)>(member.shape().rows, [&](int row) {
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) {
      const Pack<T> residual = residuals(member, row, pack, bits.positive);
#pragma unroll
      for (int i = 0; i < size; ++i) {
        distances[pack].values[i] =
            fma(residual.values[i], residual.values[i], distances[pack].values[i]);
      }
    }
  });
  if (member.shape().groups > 1) sum_over_groups(member, distances);

  const T alpha = member.job.alpha;
#pragma unroll
  for (int i = 0; i < packs * size; ++i) {
    // Written so that a NaN stays in, and reaches the loss.
    if (distances[i / size].values[i % size] <= alpha)
      bits.summed &= ~pixel_bit(i / size, i % size);
  }
#pragma unroll
  for (int i = 0; i < packs * size; ++i) {
    const T term = distances[i / size].values[i % size] - alpha;
    add_if(has_bit(bits.summed & ~bits.positive, pixel_bit(i / size, i % size)), terms.negative,
           term);
    add_if(has_bit(bits.summed & bits.positive, pixel_bit(i / size, i % size)), terms.positive,
           term);
  }
}

// Calls `store(row, nth pack, its gradient)`. The gradient's scaled offsets are where the sums
// were.
template <class T, int packs>
__device__ void for_each_gradient(const Member<T, packs>& member, int pixels, ByClass<T> scales,
                                  const PixelBits& bits, auto store) {
  constexpr int size = Pack<T>::size;
#pragma unroll 1
  for (int pack = 0; pack < packs && pack * member.pack_step() < pixels; ++pack) {
    const auto is_set = [&](unsigned some_bits, int i) {
      return has_bit(some_bits, pixel_bit(0, i) << pack);
    };
    T own_scales[size];
#pragma unroll
    for (int i = 0; i < size; ++i)
      own_scales[i] = is_set(bits.summed, i) ? scales.of(is_set(bits.positive, i)) : 0;
    in_batches<rows_at_once(4, (packs + 1) / 2)>(0, member.real_rows, [&]<int count>(int first) {
      // All are read before any is stored, or each read would wait for the store before it.
      Pack<T> values[count];
#pragma unroll
      for (int row = 0; row < count; ++row) {
        values[row] = residuals(member, first + row, pack, bits.positive);
        const ByClass<T> offset = member.sums()[first + row];
#pragma unroll
        for (int i = 0; i < size; ++i) {
          values[row].values[i] =
              fma(own_scales[i], values[row].values[i], offset.of(is_set(bits.positive, i)));
        }
      }
#pragma unroll
      for (int row = 0; row < count; ++row) store(first + row, pack, values[row]);
    });
  }
}

template <class T, int packs>
__device__ void write_gradient(const Member<T, packs>& member, const Share& share,
                               ByClass<T> scales, const PixelBits& bits) {
  const Job<T>& job = member.job;
  if (job.aligned) {
    T* to = job.batch.gradient + share.offset();
    for_each_gradient(
        member, share.pixels, scales, bits, [&](int row, int pack, const Pack<T>& values) {
          store_streaming(advanced(advanced(to, member.pack_step(), pack), job.pixels, row),
                          values);
        });
    return;
  }
  for_each_gradient(
      member, share.pixels, scales, bits,
      [&](int row, int pack, const Pack<T>& values) { member.pack(row, pack) = values; });
  __syncwarp();
  for_each_value(member, job.batch.gradient, share,
                 [](const T* from, T* to) { store_streaming(to, *from); });
}

}  // namespace streamlap::kernels::loss
