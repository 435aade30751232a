#pragma once

#include "kernels/pixel_loss/job.cuh"

namespace streamlap::kernels::loss {

// A thread's place in its team, and its parts of the team's shared memory. They are the same for
// every tile. Only its warp touches its packs, and only its part touches its sums, means and pivots
// between exchanges, so none of those needs a barrier.
template <class T, int packs>
class Member {
 public:
  static constexpr int size = Pack<T>::size;
  // A warp's packs lie side by side in a slot. A row's packs have neighbouring slots.
  static constexpr int slot_values = warp_size * size;
  static constexpr int row_values = packs * slot_values;

  const Job<T>& job;  // NOLINT(*-ref-data-members): the kernel's parameter
  int team;
  int warp;    // among the team's
  int sample;  // among the team's
  int rank;    // among the tile's threads
  int group_lane;
  int part_lane;
  int first_channel;
  int real_rows;  // the others are zeros

  __device__ explicit Member(const Job<T>& launched) : job(launched) {
    const Tiling& tiling = job.tiling;
    const SharedLayout& shared = tiling.shared;
    const auto in_block = job.by_team_threads.divide(warp_in_block() * warp_size);
    const auto in_team = job.by_tile_threads.divide(in_block.remainder + lane());
    const auto in_tile = job.by_lanes.divide(in_team.remainder);
    team = kept_in_register(in_block.quotient);
    warp = kept_in_register(in_block.remainder / warp_size);
    sample = kept_in_register(in_team.quotient);
    rank = kept_in_register(in_team.remainder);
    group_lane = kept_in_register(in_tile.remainder);
    part_lane = kept_in_register(group_lane % warp_size);
    first_channel = kept_in_register(in_tile.quotient * shape().rows);
    real_rows = kept_in_register(min(job.channels - first_channel, shape().rows));

    const int memory = SharedLayout::first_team + (team * shared.team_bytes);
    const int part = group_lane / warp_size;
    const int first = (part * shape().channels()) + first_channel;
    slots_ = kept_in_register(memory +
                              (((warp * shape().rows * packs * warp_size) + lane()) * pack_bytes));
    tables_ = kept_in_register(memory + shared.tables + (sample * shared.table_bytes));
    sums_ =
        kept_in_register(tables_ + shared.sums + ((first + part + 1) * int{sizeof(ByClass<T>)}));
    means_ = kept_in_register(tables_ + shared.means + (first * int{sizeof(ByClass<T>)}));
    pivots_ = kept_in_register(tables_ + shared.pivots + (first * int{sizeof(T)}));
  }

  __device__ const TileShape& shape() const { return job.tiling.shape; }
  __device__ int pack_step() const { return shape().lanes * size; }  // in pixels

  __device__ T* slots() const { return at<T>(slots_); }
  __device__ Pack<T>& pack(int row, int nth) const {
    return *reinterpret_cast<Pack<T>*>(slots() + (row * row_values) + (nth * slot_values));
  }

  // From the group's first channel on. Before the first channel's sums lie the counts of pixels.
  __device__ ByClass<T>* sums() const { return at<ByClass<T>>(sums_); }
  __device__ ByClass<T>* means() const { return at<ByClass<T>>(means_); }
  __device__ T* pivots() const { return at<T>(pivots_); }

  template <class Entry>
  __device__ Entry* table(int offset) const {
    return at<Entry>(tables_ + offset);
  }
  // Only for teams with one sample.
  template <class Entry>
  __device__ Entry* mailbox() const {
    return table<Entry>(job.tiling.shared.mailbox - job.tiling.shared.tables);
  }

  __device__ void sync_team() const {
    if (job.tiling.team_threads == warp_size) return __syncwarp();
    sync_barrier(team + 1, job.tiling.team_threads);
  }

 private:
  template <class Entry>
  __device__ static Entry* at(int offset) {
    return reinterpret_cast<Entry*>(dynamic_shared() + offset);
  }

  int slots_;
  int tables_;
  int sums_;
  int means_;
  int pivots_;
};

// How many rows to take at once, so that about `in_flight` packs are on their way together.
constexpr int rows_at_once(int in_flight, int packs) {
  return static_cast<int>(std::bit_floor(static_cast<unsigned>(std::max(in_flight / packs, 1))));
}

// Calls `work.operator()<count>(first)` for batches that cover [first, end): as large as they can
// be, in powers of two up to `count` and up to `largest`.
template <int count>
__device__ void in_batches(int first, int end, auto work, int largest = count) {
#pragma unroll 1
  for (; count <= largest && first + count <= end; first += count)
    work.template operator()<count>(first);
  if constexpr (count > 1) {
    if (first < end) in_batches<count / 2>(first, end, work, largest);
  }
}

template <int batch>
__device__ void for_each_row(int rows, auto work) {
  in_batches<batch>(0, rows, [&]<int count>(int first) {
#pragma unroll
    for (int i = 0; i < count; ++i) work(first + i);
  });
}

// A bit for each of a thread's pixels. A pack's pixels are a byte apart, as they are in the mask.
struct PixelBits {
  unsigned positive = 0;
  // Whether the pixel enters the class sums: at first every real one, later those with a loss.
  unsigned summed = 0;
};

constexpr unsigned pixel_bit(int pack, int pixel) { return 1U << ((8 * pixel) + pack); }

__device__ inline bool has_bit(unsigned bits, unsigned bit) {
  unsigned masked = 0;  // NOLINT(*-const-correctness): the assembly writes it
  // Written in C++, the test takes three instructions and not one.
  asm("and.b32 %0, %1, %2;" : "=r"(masked) : "r"(bits), "r"(bit));
  return masked != 0;
}

// One instruction, where C++ would add and then select.
template <class T>
__device__ void add_if(bool condition, T& sum, T value) {
  if constexpr (sizeof(T) == 4) {  // NOLINT(*-branch-clone): the types differ
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p add.f32 %0, %0, %1; }"
        : "+f"(sum)
        : "f"(value), "r"(unsigned{condition}));
  } else {
    asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; @p add.f64 %0, %0, %1; }"
        : "+d"(sum)
        : "d"(value), "r"(unsigned{condition}));
  }
}

template <class Value>
__device__ Value from_lane_at(Value value, int distance) {
  return __shfl_xor_sync(whole_warp, value, distance);
}
template <class T>
__device__ ByClass<T> from_lane_at(ByClass<T> value, int distance) {
  return {from_lane_at(value.negative, distance), from_lane_at(value.positive, distance)};
}
template <class T>
__device__ Pack<T> from_lane_at(Pack<T> pack, int distance) {
#pragma unroll
  for (T& value : pack.values) value = from_lane_at(value, distance);
  return pack;
}

// Over every `first`th lane within runs of `lanes` lanes, or of a warp. Both are powers of two.
template <class Value>
__device__ Value sum_over_lanes(Value value, int first, int lanes) {
#pragma unroll 1
  for (int distance = first; distance < min(lanes, warp_size); distance *= 2)
    value += from_lane_at(value, distance);
  return value;
}
template <int first = 1, class Value>
__device__ Value sum_over_lanes(Value value, int lanes) {
  if (lanes < warp_size) return sum_over_lanes(value, first, lanes);
#pragma unroll
  for (int distance = first; distance < warp_size; distance *= 2)
    value += from_lane_at(value, distance);
  return value;
}

}  // namespace streamlap::kernels::loss
