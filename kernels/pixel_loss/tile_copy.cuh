#pragma once

#include "kernels/async_copy.cuh"
#include "kernels/pixel_loss/slots.cuh"

// How the loaders bring a tile from global into shared memory. They copy the aligned chunks that
// its rows touch, whatever the rows' length.
namespace streamlap::kernels::loss {

__device__ inline int loader_rank() { return static_cast<int>(threadIdx.x) - holders; }

// A tile's values in global memory. Rows that follow each other in the slot too are one run.
struct Runs {
  const std::byte* first;
  int count;
  int bytes;

  template <class T>
  __device__ Runs(const Job<T>& job, const Tile& tile)
      : first(reinterpret_cast<const std::byte*>(job.batch.features + tile.first)) {
    const int rows = tile.pixels > 0 ? tile.samples * job.channels : 0;
    count = job.is_one_run ? 1 : rows;
    bytes = (job.is_one_run ? rows : 1) * tile.pixels * int{sizeof(T)};
  }
};

__device__ inline void end_batch(int batches_in_flight) {
  close_copy_group();
  // The count has to be a constant.
  if (batches_in_flight == 1) wait_for_copies<1>();
  if (batches_in_flight == 2) wait_for_copies<2>();
  if (batches_in_flight == 3) wait_for_copies<3>();
  wait_for_copies<5>();
}

// An array's last chunk may reach past its memory.
template <class Unit>
__device__ void copy_rest(unsigned to, const void* from, const void* end) {
#pragma unroll 1
  for (const auto* unit = static_cast<const Unit*>(from); unit < end; ++unit, to += sizeof(Unit))
    *at_shared_address<Unit>(to) = *unit;
}

template <class T>
__device__ void copy_line(const Job<T>& job, int to, const std::byte* from, int chunks,
                          std::uint64_t policy) {
  constexpr int batch = 4;
  const Lines& lines = job.lines;
  if (const std::byte* last = from + ((chunks - 1) * lines.global_step);
      chunks > 0 && last + chunk_bytes > job.features_end) {
    --chunks;
    copy_rest<T>(to + (chunks * lines.shared_step), last, job.features_end);
  }
#pragma unroll 1
  for (; in_any_lane(chunks > 0); chunks -= batch) {
#pragma unroll
    for (int i = 0; i < batch; ++i, to += lines.shared_step, from += lines.global_step) {
      if (i < chunks) start_copy<chunk_bytes>(at_shared_address<std::byte>(to), from, policy);
    }
    end_batch(job.tiling.batches_in_flight);
  }
}

template <class T>
__device__ void copy_runs(const Job<T>& job, const Runs& runs, int in_slot, std::uint64_t policy) {
  const Lines& lines = job.lines;
  const bool goes_down = lines.runs_apart > 0;
  const int end =
      (goes_down ? min(lines.runs_apart, runs.count) : runs.count) * lines.columns.value();
#pragma unroll 1
  for (int line = loader_rank(); in_any_lane(line < end); line += loaders) {
    const auto [run, column] = lines.columns.divide(line);
    const int start = in_slot + (run * job.pitch_bytes);
    const int first = (start & -chunk_bytes) + (column * chunk_bytes);
    const int bytes_left = start + runs.bytes - first;
    const int length = goes_down ? runs.count - run : bytes_left;
    copy_line(job, first, advanced(runs.first, job.pixels, run * sizeof(T)) + (first - start),
              line < end && bytes_left > 0 ? lines.step.divide(length - 1).quotient + 1 : 0,
              policy);
  }
}

template <class T>
__device__ void copy_tile(const Job<T>& job, const Tile& tile, int sample, const Landing& landing,
                          Eviction eviction) {
  const std::uint64_t policy = eviction_policy(eviction);
  const std::uint8_t* mask = job.batch.mask + tile.first_in_mask;
  const int mask_bytes = tile.samples * tile.pixels;
#pragma unroll 1
  for (int offset = (loader_rank() * chunk_bytes) - skew_of(mask);
       offset < mask_bytes && mask_bytes > 0; offset += loaders * chunk_bytes) {
    if (mask + offset + chunk_bytes > job.mask_end) {
      copy_rest<std::uint8_t>(landing.mask + offset, mask + offset, job.mask_end);
    } else {
      start_copy<chunk_bytes>(at_shared_address<std::byte>(landing.mask + offset), mask + offset,
                              policy);
    }
  }
  if (job.tiling.path != LossPath::one_tile) {
    const T* pivots = job.batch.features + (std::size_t{1} * sample * job.channels * job.pixels);
#pragma unroll 1
    for (int channel = loader_rank(); channel < job.channels; channel += loaders) {
      start_copy<sizeof(T)>(at_shared_address<T>(landing.pivots) + channel,
                            advanced(pivots, job.pixels, channel));
    }
  }
  copy_runs(job, Runs(job, tile), landing.values, policy);
}

// Keeps DRAM busy while the tile has to wait for a slot.
template <class T>
__device__ void prefetch_start(const Job<T>& job, const Runs& runs) {
  constexpr int bytes = 40 << 10;
#pragma unroll 1
  for (int nth = loader_rank(); nth < bytes / cache_line_bytes; nth += loaders) {
    const auto [run, line] = job.run_lines.divide(nth);
    if (run >= runs.count) return;
    prefetch_line(advanced(runs.first, job.pixels, run * sizeof(T)) +
                  min(line * cache_line_bytes, runs.bytes - 1));
  }
}

}  // namespace streamlap::kernels::loss
