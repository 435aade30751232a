#pragma once

#include "kernels/pixel_loss/fixed_tiles/tile.cuh"

// The arithmetic on the tiles of tile.cuh. `features(channel)` gives the calling thread's pack,
// from shared or from global memory. All lanes of a warp must call these functions together.
namespace streamlap::kernels::loss {

// Each lane takes one row, so rows go to the global workspace 32 at a time.
template <class T>
using WarpSums = ByClass<T>[team_warps][warp_size];

template <class T>
__device__ T pivot_of(const LossBatch<T>& batch, std::size_t sample, int channel) {
  return batch.features[((sample * batch.channels) + channel) * batch.pixels];
}

// The warp's class sums for the rows from `first_row`, into its line of `sums`. Eight channels
// share one butterfly, which takes two shuffles a channel where plain reductions take ten.
template <class T, class Pixels>
__device__ void sum_classes(auto features, auto pivot_at, const Pixels& pixels, int channels,
                            int first_row, WarpSums<T>& sums) {
  constexpr int group = 8;
  // The warp's upper half ends up with the positive class, and the lower with the negative.
  const bool upper = lane_id() >= warp_size / 2;
  T kept[Pixels::size];
  T sent[Pixels::size];
  unsigned counts = 0;
#pragma unroll
  for (int i = 0; i < Pixels::size; ++i) {
    kept[i] = pixels.summed[i] && pixels.positive[i] == upper ? 1 : 0;
    sent[i] = pixels.summed[i] && pixels.positive[i] != upper ? 1 : 0;
    if (pixels.summed[i]) counts += pixels.positive[i] ? 0x10000 : 1;
  }
  counts = warp_sum(counts);

  ByClass<T>* line = sums[team_warp()];
  const int end = min(channels, first_row + warp_size);
#pragma unroll 1
  for (int first = first_row; first < end; first += group) {
    T values[group];
#pragma unroll
    for (int j = 0; j < group; ++j) {
      const int channel = min(first + j, end - 1);
      const Pack<T> pack = features(channel);
      const T pivot = pivot_at(channel);
      T keep = 0;
      T send = 0;
#pragma unroll
      for (int i = 0; i < Pixels::size; ++i) {
        keep += kept[i] * (pack.values[i] - pivot);
        send += sent[i] * (pack.values[i] - pivot);
      }
      values[j] = keep + __shfl_xor_sync(full_mask, send, 16);
    }
    reduce_scatter_step<8>(values, 8);
    reduce_scatter_step<4>(values, 4);
    reduce_scatter_step<2>(values, 2);
    const T sum = values[0] + __shfl_xor_sync(full_mask, values[0], 1);
    const int row = first + (lane_id() / 2 % group);
    if (lane_id() % 2 == 0 && row < end) reinterpret_cast<T*>(&line[row - first_row])[upper] = sum;
  }
  if (first_row + lane_id() == channels) {
    line[lane_id()] = {static_cast<T>(counts & 0xFFFFU), static_cast<T>(counts >> 16U)};
  }
}

template <class T>
__device__ ByClass<T> team_total(const WarpSums<T>& sums) {
  ByClass<T> total = sums[0][lane_id()];
#pragma unroll
  for (int warp = 1; warp < team_warps; ++warp) total += sums[warp][lane_id()];
  return total;
}

template <class T>
__device__ void publish_line(ByClass<T>* lines, const TileWorkspace<T>& layout, unsigned tile,
                             int row, int channels, const WarpSums<T>& sums) {
  if (team_warp() == 0 && row <= channels)
    publish(lines + (tile * layout.pitch) + row, team_total<T>(sums), 0);
}

// Each warp sums some of the tiles' lines; `team_total` then gives the sample's sums for `row`.
template <class T>
__device__ void sum_lines(const ByClass<T>* lines, const TileWorkspace<T>& layout, int row,
                          int channels, WarpSums<T>& sums) {
  if (row > channels) return;
  sums[team_warp()][lane_id()] =
      poll_and_sum_strided(lines + row, team_warp() * layout.pitch, team_warps * layout.pitch,
                           layout.tiles * layout.pitch);
}

template <class T>
__device__ T centre_hinge(const LossBatch<T>& batch, const Row<T>* table) {
  const int channels = static_cast<int>(batch.channels);
  T gap = 0;
#pragma unroll 1
  for (int channel = lane_id(); channel < channels; channel += warp_size) {
    const T difference = table[channel].mean.positive - table[channel].mean.negative;
    gap += difference * difference;
  }
  const T hinge = static_cast<T>(batch.margins.beta) - warp_sum(gap);
  const bool both_classes = table[channels].mean.negative > 0 && table[channels].mean.positive > 0;
  return !both_classes || hinge < 0 ? 0 : hinge;
}

// This thread's part of the pixel terms. Pixels within the margin are no longer `summed`.
template <class T, class Pixels>
__device__ T pixel_hinges(const LossBatch<T>& batch, auto features, const Row<T>* table,
                          Pixels& pixels) {
  const int channels = static_cast<int>(batch.channels);
  T distances[Pixels::size] = {};
#pragma unroll 8
  for (int channel = 0; channel < channels; ++channel) {
    const Pack<T> pack = features(channel);
    const Row<T> row = table[channel];
#pragma unroll
    for (int i = 0; i < Pixels::size; ++i) {
      const T residual = (pack.values[i] - row.pivot) - row.mean.of(pixels.positive[i]);
      distances[i] += residual * residual;
    }
  }
  const auto alpha = static_cast<T>(batch.margins.alpha);
  const ByClass<T> weights = table[channels].mean;
  T sum = 0;
#pragma unroll
  for (int i = 0; i < Pixels::size; ++i) {
    // The comparison lets a NaN propagate to the loss.
    if (distances[i] <= alpha) pixels.summed[i] = false;
    if (pixels.summed[i]) sum += (distances[i] - alpha) * weights.of(pixels.positive[i]);
  }
  return sum;
}

template <class T>
__device__ void publish_loss(const LossBatch<T>& batch, const Row<T>* table, unsigned tile,
                             T own_part, ByClass<T>* losses) {
  T sum = warp_sum(own_part);
  if (tile == 0 && team_warp() == 0) sum += centre_hinge(batch, table);
  if (lane_id() == 0) publish(losses + (tile * team_warps) + team_warp(), ByClass<T>{sum, 0}, 0);
}

template <class T>
__device__ void write_sample_loss(const LossBatch<T>& batch, std::size_t sample,
                                  const ByClass<T>* losses, unsigned tiles) {
  const T loss =
      warp_sum(poll_and_sum_strided(losses, lane_id(), warp_size, tiles * team_warps).negative);
  if (lane_id() == 0) batch.losses[sample] = loss;
}

template <class T, bool vectorised>
__device__ void write_gradient(const LossBatch<T>& batch, auto features, const Row<T>* table,
                               const ByClass<T>* offsets,
                               const ThreadPixels<T, vectorised>& pixels) {
  if (pixels.count == 0) return;
  const int channels = static_cast<int>(batch.channels);
  const T twice = 2 / static_cast<T>(batch.total_samples);
  T scales[Pack<T>::size];
#pragma unroll
  for (int i = 0; i < Pack<T>::size; ++i)
    scales[i] = twice * table[channels].mean.of(pixels.positive[i]);

  T* to = batch.gradient + pixels.offset(batch);
#pragma unroll 4
  for (int channel = 0; channel < channels; ++channel, to += batch.pixels) {
    Pack<T> pack = features(channel);
    const Row<T> row = table[channel];
    const ByClass<T> offset = offsets[channel];
#pragma unroll
    for (int i = 0; i < Pack<T>::size; ++i) {
      T value = offset.of(pixels.positive[i]);
      if (pixels.summed[i]) value += (pack.values[i] - row.pivot) - row.mean.of(pixels.positive[i]);
      pack.values[i] = scales[i] * value;
      if (!vectorised && i < pixels.count) to[i] = pack.values[i];
    }
    if constexpr (vectorised) store_streaming(to, pack);
  }
}

}  // namespace streamlap::kernels::loss
