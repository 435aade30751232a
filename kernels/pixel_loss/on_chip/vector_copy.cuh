#pragma once

#include "kernels/async_copy.cuh"
#include "kernels/pixel_loss/copy_plan.hpp"

// How the producer warps copy runs of values from global to shared memory: as the aligned 16-byte
// vectors that the runs touch, whatever their length. DRAM idles while they compute addresses, and
// they compete with the consumer warps for issue slots.
namespace streamlap::kernels::loss {

// A thread's copies in one cp.async group. They lie a constant step apart.
inline constexpr int vectors_per_commit = 8;

// The warps that share a copy, from the calling warp's point of view. All make the same calls.
struct ProducerWarps {
  int warp;
  int warps;
  bool throttled;  // to two cp.async groups in flight per thread
  std::uint64_t policy;

  __device__ int rank() const { return (warp * warp_size) + lane_id(); }
  __device__ int threads() const { return warps * warp_size; }
};

// The destination and source of one vector.
template <class Unit>
struct VectorCopy {
  static constexpr int units = vector_bytes / sizeof(Unit);
  unsigned to;
  const Unit* from;
};

// Equally long runs of an array's values, and their destination. `to` and `from` must have the same
// misalignment.
template <class Unit>
struct Runs {
  unsigned to;
  const Unit* from;
  const Unit* array_end;
  int count;
  int columns;  // the most vectors that a run can touch
  // From a run to the next: in the array, and in shared memory.
  int stride = 0;
  int pitch = 0;

  __device__ VectorCopy<Unit> vector(unsigned run, unsigned column) const {
    const unsigned start = to + (run * pitch * unsigned{sizeof(Unit)}) + (column * vector_bytes);
    const auto* value = reinterpret_cast<const std::byte*>(offset_by(from, stride, run) +
                                                           (column * VectorCopy<Unit>::units));
    const unsigned misalignment = start % vector_bytes;
    return {start - misalignment, reinterpret_cast<const Unit*>(value - misalignment)};
  }
  __device__ bool overruns() const {
    return vector(count - 1, columns - 1).from + VectorCopy<Unit>::units > array_end;
  }
};

// From a thread's vector to its next: in runs or columns, in shared bytes and in the array's
// values.
struct Step {
  int positions;
  unsigned to;
  std::size_t from;
};

// `positions` counts the runs or columns that are left. Only the array's last tile can overrun
// `end`; for the others it is null.
template <class Unit>
__device__ void copy_and_commit(VectorCopy<Unit> vector, int positions, Step step, const Unit* end,
                                const ProducerWarps& producers) {
  const auto for_next = [&] {
    positions -= step.positions;
    vector.to += step.to;
    vector.from += step.from;
  };
  const auto copy = [&] {
    cp_async<vector_bytes>(shared_pointer<Unit>(vector.to), vector.from, producers.policy);
  };
  if (end == nullptr) {
#pragma unroll
    for (int nth = 0; nth < vectors_per_commit; ++nth, for_next()) {
      if (positions > 0) copy();
    }
  } else {
#pragma unroll 1
    for (int nth = 0; nth < vectors_per_commit && positions > 0; ++nth, for_next()) {
      if (vector.from + vector.units <= end) {
        copy();
        continue;
      }
#pragma unroll 1
      for (int i = 0; vector.from + i < end; ++i)
        shared_pointer<Unit>(vector.to)[i] = vector.from[i];
    }
  }
  cp_async_commit();
  if (producers.throttled) cp_async_wait<1>();
}

// For long runs: each warp takes a stretch of one run.
template <class Unit>
__device__ void copy_along_runs(const Runs<Unit>& runs, const ProducerWarps& producers) {
  constexpr int stretch = vectors_per_commit * warp_size;
  constexpr Step step{warp_size, warp_size * vector_bytes, warp_size * VectorCopy<Unit>::units};
  const Unit* end = runs.overruns() ? runs.array_end : nullptr;
  int first = producers.warp * stretch;
#pragma unroll 1
  for (int run = 0; run < runs.count; ++run, first -= round_up(runs.columns, stretch)) {
#pragma unroll 1
    for (; first < runs.columns; first += producers.warps * stretch) {
      const int column = first + lane_id();
      copy_and_commit(runs.vector(run, column), runs.columns - column, step, end, producers);
    }
  }
}

// For many short runs: each thread takes one column of several runs.
template <class Unit>
__device__ void copy_across_runs(const Runs<Unit>& runs, const CopyPlan& plan,
                                 const ProducerWarps& producers) {
  const int apart = round_up(ceil_div(runs.count, vectors_per_commit), plan.period);
  const Step step{apart, apart * runs.pitch * unsigned{sizeof(Unit)},
                  std::size_t{1} * apart * runs.stride};
  const Unit* end = runs.overruns() ? runs.array_end : nullptr;
#pragma unroll 1
  for (int first = producers.warp * warp_size; first < apart * plan.columns.value();
       first += producers.threads()) {
    const auto [run, column] = plan.columns.divmod(first + lane_id());
    const bool is_valid = run < apart && column < runs.columns;
    copy_and_commit(runs.vector(run, column), is_valid ? runs.count - run : 0, step, end,
                    producers);
  }
}

template <class Unit>
__device__ void prefetch_start(const Runs<Unit>& runs, const CopyPlan& plan,
                               const ProducerWarps& producers) {
  constexpr int bytes = 40 << 10;
#pragma unroll 1
  for (int nth = producers.rank(); nth < bytes / cache_line_bytes; nth += producers.threads()) {
    const auto [run, line] = plan.cache_lines.divmod(nth);
    const int column = line * (cache_line_bytes / vector_bytes);
    const Unit* from = runs.vector(run, column).from;
    if (run < runs.count && column < runs.columns && from < runs.array_end) prefetch_l2(from);
  }
}

}  // namespace streamlap::kernels::loss
