#pragma once

#include "kernels/async_copy.cuh"
#include "kernels/pixel_loss/team.cuh"

// How a tile gets from global into shared memory, and its gradient back.
namespace streamlap::kernels::loss {

// Lets a block's warps load in the order of their tiles, a few at a time. Left alone, all teams
// would load at once, then all compute at once, and DRAM would idle meanwhile.
class LoadQueue {
 public:
  __device__ static void reset() { *landed() = 0; }

  __device__ static void wait_until_landed(int warps) {
    constexpr unsigned pause_ns = 50;
    while (in_any_lane(lane() == 0 && atomicMax(landed(), 0) < warps)) __nanosleep(pause_ns);
    __syncwarp();
  }

  __device__ static void land() {
    wait_for_copies();
    __syncwarp();
    if (lane() == 0) atomicAdd(landed(), 1);
  }

 private:
  __device__ static int* landed() { return reinterpret_cast<int*>(dynamic_shared()); }
};

// Where a thread's first pack of a tile lies in the batch.
struct Share {
  unsigned sample;
  int first_pixel;
  int pixels;           // from there to the sample's end; not positive if it lies past that
  std::size_t channel;  // the offset of its first

  template <class T, int packs>
  __device__ Share(const Member<T, packs>& member, Place place, int round) {
    const Job<T>& job = member.job;
    const bool is_real = place.sample + member.sample < job.samples;
    sample = is_real ? place.sample + member.sample : place.sample;
    first_pixel = (((round * job.tiling.tiles) + place.tile) * job.tiling.pixels) +
                  (member.group_lane * member.size);
    pixels = is_real ? job.pixels - first_pixel : 0;
    channel =
        (sample * job.sample_values) + (std::size_t{static_cast<unsigned>(member.first_channel)} *
                                        static_cast<unsigned>(job.pixels));
  }

  __device__ std::size_t offset() const { return channel + static_cast<unsigned>(first_pixel); }
};

// Calls `move(in shared memory, in global memory)` for the same place in each of a thread's packs.
template <class T, int packs>
__device__ void for_each_pack(const Member<T, packs>& member, T* slots, auto* global, int pixels,
                              int rows, auto move) {
  const int stride = member.job.pixels;
  in_batches<rows_at_once(8, packs)>(0, pixels > 0 ? rows : 0, [&]<int count>(int first) {
#pragma unroll
    for (int row = 0; row < count; ++row) {
      auto* in_row = advanced(global, stride, row);
#pragma unroll
      for (int pack = 0; pack < packs; ++pack) {
        if (pack > 0 && pack * member.pack_step() >= pixels) continue;
        move(slots + ((first + row) * member.row_values) + (pack * member.slot_values),
             advanced(in_row, member.pack_step(), pack));
      }
    }
    global = advanced(global, stride, count);
  });
}

// The same for each value, where packs are off alignment. Neighbouring lanes take neighbouring
// values, whichever lane of the warp owns them.
template <class T, int packs>
__device__ void for_each_value(const Member<T, packs>& member, auto* array, const Share& share,
                               auto move) {
  constexpr int size = Pack<T>::size;
  const int within = lane() % size;
#pragma unroll 1
  for (int owner = lane() / size, nth = 0; nth < size; ++nth, owner += warp_size / size) {
    for_each_pack(member, member.slots() + ((owner - lane()) * size) + within,
                  array + __shfl_sync(whole_warp, share.offset(), owner) + within,
                  __shfl_sync(whole_warp, share.pixels, owner) - within,
                  __shfl_sync(whole_warp, member.real_rows, owner), move);
  }
}

template <class T, int packs>
__device__ void start_loading(const Member<T, packs>& member, const Share& share,
                              Eviction eviction) {
  const Job<T>& job = member.job;
  const T* features = job.batch.features;
  const std::uint64_t policy = eviction_policy(eviction);
  if (job.aligned) {
    for_each_pack(member, member.slots(), features + share.offset(), share.pixels, member.real_rows,
                  [&](T* to, const T* from) { start_copy<pack_bytes>(to, from, policy); });
  } else {
    for_each_value(member, features, share,
                   [&](T* to, const T* from) { start_copy<sizeof(T)>(to, from, policy); });
  }
#pragma unroll 1
  for (int row = member.part_lane; row < member.real_rows; row += member.job.tiling.part_lanes) {
    start_copy<sizeof(T)>(member.pivots() + row,
                          advanced(features + share.channel, job.pixels, row));
  }
  close_copy_group();
}

template <class T, int packs>
__device__ PixelBits read_mask(const Member<T, packs>& member, const Share& share) {
  constexpr int size = Pack<T>::size;
  using Word = std::conditional_t<size == 4, std::uint32_t, std::uint16_t>;
  const Job<T>& job = member.job;
  const std::uint8_t* mask = advanced(job.batch.mask + share.first_pixel, job.pixels, share.sample);
  const auto pixels_from = [&](int pack) { return share.pixels - (pack * member.pack_step()); };
  unsigned words[packs] = {};
  PixelBits bits;
  if (job.aligned) {
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) {
      if (pixels_from(pack) <= 0) continue;
      words[pack] = __ldg(reinterpret_cast<const Word*>(advanced(mask, member.pack_step(), pack)));
      bits.summed |= static_cast<Word>(0x01010101U << pack);
    }
  } else {
    unsigned bytes[packs][size] = {};
#pragma unroll
    for (int pack = 0; pack < packs; ++pack) {
#pragma unroll
      for (int i = 0; i < size; ++i) {
        if (pixels_from(pack) <= i) continue;
        bytes[pack][i] = __ldg(advanced(mask, member.pack_step(), pack) + i);
        bits.summed |= pixel_bit(pack, i);
      }
    }
#pragma unroll
    for (int i = 0; i < packs * size; ++i)
      words[i / size] += bytes[i / size][i % size] << (8 * (i % size));
  }
#pragma unroll
  for (int pack = 0; pack < packs; ++pack) {
    // The top bit of each byte that is not zero.
    const unsigned tops = (((words[pack] & 0x7F7F7F7FU) + 0x7F7F7F7FU) | words[pack]) & 0x80808080U;
    bits.positive += tops >> (7 - pack);
  }
  return bits;
}

// Brings an item's first tile into L2, which keeps DRAM busy while shared memory is full. A warp
// takes whole channels and not its own pixels, since DRAM serves long runs faster.
template <class T, int packs>
__device__ void prefetch_item(const Member<T, packs>& member, int item) {
  const Job<T>& job = member.job;
  if (item >= job.items) return;
  const auto [sample, tile] = job.by_tiles.divide(item);
  const auto [first_channel, line] = job.by_channel_lines.divide(member.rank);
  const int pixel = (tile * job.tiling.pixels) + (line * (cache_line_bytes / int{sizeof(T)}));
  if (pixel >= job.pixels || first_channel >= job.channels_prefetched) return;
  const T* features =
      job.batch.features + (static_cast<unsigned>(sample) * job.sample_values) + pixel;
#pragma unroll 1
  for (int channel = first_channel; channel < job.channels; channel += job.channels_prefetched) {
    prefetch_line(advanced(features, job.pixels, channel));
  }
  if (first_channel == 0 && line % sizeof(T) == 0)
    prefetch_line(advanced(job.batch.mask + pixel, job.pixels, sample));
}

}  // namespace streamlap::kernels::loss
