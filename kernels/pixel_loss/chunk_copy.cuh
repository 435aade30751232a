#pragma once

#include "kernels/async_copy.cuh"
#include "kernels/pixel_loss/job.cuh"

// How the loaders copy runs of values from global into shared memory: as the aligned chunks that
// the runs touch, whatever their length. DRAM idles while they work out addresses, and they compete
// with the holders for every instruction.
namespace streamlap::kernels::loss {

// A loader copies a line of so many chunks, which lie a constant step apart.
inline constexpr int line_chunks = 8;

// To a multiple of a power of two, without a division.
__device__ inline int round_up_to_power(int value, int power) {
  return (value + power - 1) & -power;
}

// The warps that share a copy, as the caller's warp sees them. All of them make the same calls.
struct Loaders {
  int warp;
  int warps;
  bool hold_back;  // whether each keeps only two lines in flight
  std::uint64_t policy;

  __device__ int rank() const { return (warp * warp_size) + lane(); }
  __device__ int threads() const { return warps * warp_size; }
};

// Both ends of one chunk's copy.
template <class Unit>
struct Chunk {
  static constexpr int units = chunk_bytes / sizeof(Unit);
  unsigned to;
  const Unit* from;
};

// Equal runs of an array's values, and where they go. `to` and `from` must be aligned alike.
template <class Unit>
struct Runs {
  unsigned to;
  const Unit* from;
  const Unit* array_end;
  int count;
  int columns;  // the most chunks that a run can touch
  // From a run to the next: in the array, and in shared memory.
  int stride = 0;
  int pitch = 0;

  __device__ Chunk<Unit> chunk(unsigned run, unsigned column) const {
    const unsigned start = to + (run * pitch * unsigned{sizeof(Unit)}) + (column * chunk_bytes);
    const auto* value = reinterpret_cast<const std::byte*>(advanced(from, stride, run) +
                                                           (column * Chunk<Unit>::units));
    const unsigned skew = start % chunk_bytes;
    return {start - skew, reinterpret_cast<const Unit*>(value - skew)};
  }
  __device__ bool overruns() const {
    return chunk(count - 1, columns - 1).from + Chunk<Unit>::units > array_end;
  }
};

// From a line's chunk to its next: in runs or columns, in shared bytes and in the array's values.
struct Step {
  int places;
  unsigned to;
  std::size_t from;
};

// `places` are left from the first chunk on. Only the array's last tile can pass `end`; for the
// others it is null.
template <class Unit>
__device__ void copy_line(Chunk<Unit> chunk, int places, Step step, const Unit* end,
                          const Loaders& loaders) {
  const auto for_next = [&] {
    places -= step.places;
    chunk.to += step.to;
    chunk.from += step.from;
  };
  const auto copy = [&] {
    start_copy<chunk_bytes>(at_shared_address<Unit>(chunk.to), chunk.from, loaders.policy);
  };
  if (end == nullptr) {
#pragma unroll
    for (int nth = 0; nth < line_chunks; ++nth, for_next()) {
      if (places > 0) copy();
    }
  } else {
#pragma unroll 1
    for (int nth = 0; nth < line_chunks && places > 0; ++nth, for_next()) {
      if (chunk.from + chunk.units <= end) {
        copy();
        continue;
      }
#pragma unroll 1
      for (int i = 0; chunk.from + i < end; ++i)
        at_shared_address<Unit>(chunk.to)[i] = chunk.from[i];
    }
  }
  close_copy_group();
  if (loaders.hold_back) wait_for_copies<1>();
}

// For long runs: a warp takes a stretch of one.
template <class Unit>
__device__ void copy_along(const Runs<Unit>& runs, const Loaders& loaders) {
  constexpr int stretch = line_chunks * warp_size;
  constexpr Step step{warp_size, warp_size * chunk_bytes, warp_size * Chunk<Unit>::units};
  const Unit* end = runs.overruns() ? runs.array_end : nullptr;
  int first = loaders.warp * stretch;
#pragma unroll 1
  for (int run = 0; run < runs.count; ++run, first -= round_up_to_power(runs.columns, stretch)) {
#pragma unroll 1
    for (; first < runs.columns; first += loaders.warps * stretch) {
      const int column = first + lane();
      copy_line(runs.chunk(run, column), runs.columns - column, step, end, loaders);
    }
  }
}

// For many short runs: a loader takes one column of several.
template <class Unit>
__device__ void copy_down(const Runs<Unit>& runs, const Job<Unit>& job, const Loaders& loaders) {
  const int apart = round_up_to_power(ceil_div(runs.count, line_chunks), job.copy.period);
  const Step step{apart, apart * runs.pitch * unsigned{sizeof(Unit)},
                  std::size_t{1} * apart * runs.stride};
  const Unit* end = runs.overruns() ? runs.array_end : nullptr;
#pragma unroll 1
  for (int first = loaders.warp * warp_size; first < apart * job.run_columns.value();
       first += loaders.threads()) {
    const auto [run, column] = job.run_columns.divide(first + lane());
    const bool is_real = run < apart && column < runs.columns;
    copy_line(runs.chunk(run, column), is_real ? runs.count - run : 0, step, end, loaders);
  }
}

template <class Unit>
__device__ void prefetch_start(const Runs<Unit>& runs, const Job<Unit>& job,
                               const Loaders& loaders) {
  constexpr int bytes = 40 << 10;
#pragma unroll 1
  for (int nth = loaders.rank(); nth < bytes / cache_line_bytes; nth += loaders.threads()) {
    const auto [run, line] = job.run_cache_lines.divide(nth);
    const int column = line * (cache_line_bytes / chunk_bytes);
    const Unit* from = runs.chunk(run, column).from;
    if (run < runs.count && column < runs.columns && from < runs.array_end) prefetch_line(from);
  }
}

}  // namespace streamlap::kernels::loss
