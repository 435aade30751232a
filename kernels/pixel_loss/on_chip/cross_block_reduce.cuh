#pragma once

#include "kernels/pixel_loss/on_chip/block_reduce.cuh"
#include "kernels/pixel_loss/on_chip/stages.cuh"
#include "kernels/pixel_loss/workspace.cuh"

// The part of the all-reduce that crosses blocks: where in the global workspace a block publishes
// its sums, and how it adds up those of its group.
namespace streamlap::kernels::loss {

template <class T>
__device__ ByClass<T>* workspace_of(const Params<T>& params, int sample) {
  return offset_by(params.workspaces, params.workspace_entries, sample);
}

// A block's `number`th all-reduce. The consumers start at most two before they wait for the first,
// so no block can get far enough ahead to overwrite a buffer that another still reads.
template <class T>
struct Epoch {
  const BlockContext<T>& block;  // NOLINT(*-ref-data-members): it lasts as long as the kernel
  unsigned number;

  __device__ ByClass<T>* buffer() const {
    const WorkspaceLayout& workspace = block.params.tiling.workspace;
    return offset_by(workspace_of(block.params, block.group) + workspace.loss_entries,
                     workspace.buffer_entries, number % workspace_buffers);
  }
  __device__ ByClass<T>* entry(unsigned block_rank, unsigned row) const {
    const unsigned line = (row / strip_rows * block.params.tiling.blocks_per_sample) + block_rank;
    return buffer() + ((line * strip_rows) + (row % strip_rows));
  }
  __device__ ByClass<T>* total_entry(unsigned row) const {
    return buffer() + (block.params.tiling.workspace.totals + row);
  }
  __device__ unsigned parity() const { return number / workspace_buffers % 2; }

  // Named barriers between consumer and reducer warps: a pair for each all-reduce in flight.
  static constexpr int barrier_threads = consumer_threads + reducer_threads;
  __device__ int published_barrier() const { return 2 + static_cast<int>(number % 2); }
  __device__ int reduced_barrier() const { return 4 + static_cast<int>(number % 2); }

  __device__ int totals() const { return block.params.totals[number % workspace_buffers]; }
};

// All threads mark the block's own entries as not yet published. A grid barrier must follow.
template <class T>
__device__ void clear_workspace(const BlockContext<T>& block) {
  const Params<T>& params = block.params;
  // The exit is warp-uniform, or the compiler would guard every later shuffle against divergence.
#pragma unroll 1
  for (unsigned row = threadIdx.x; warp_any(row < params.entries); row += block_threads) {
    if (row >= params.entries) continue;
#pragma unroll
    for (unsigned number = 0; number < workspace_buffers; ++number) {
      const Epoch<T> epoch{block, number};
      publish(epoch.entry(block.rank, row), {}, 1);
      if (block.rank == 0) publish(epoch.total_entry(row), {}, 1);
    }
  }
#pragma unroll 1
  for (unsigned sample = block.group + (threadIdx.x * params.block_groups); sample < params.samples;
       sample += block_threads * params.block_groups) {
    publish(workspace_of(params, sample) + block.rank, {}, 1);
  }
}

// Calls `emit(n, the total of row first + n)`. Neighbouring lanes read neighbouring rows, so that
// the loads coalesce.
template <int reducing_threads, class T>
__device__ void sum_over_blocks(const Epoch<T>& epoch, unsigned first, unsigned rank, int warp,
                                auto emit) {
  constexpr int reduction_barrier = 6;
  constexpr int reads = reads_per_thread(reducing_threads);
  const Params<T>& params = epoch.block.params;
  const WorkspaceLayout& workspace = params.tiling.workspace;
  const int threads = workspace.readers * workspace.rows_per_block;
  auto* reader_sums = epoch.block.template shared<ByClass<T>>(params.reader_sums.offset);
#pragma unroll 1
  for (int start = warp * warp_size; start < threads; start += reducing_threads) {
    const int thread = start + static_cast<int>(rank % warp_size);
    const auto [reader, nth] = params.rows_per_block.divmod(thread);
    const int block_rank = reader * reads;
    const bool has_row = thread < threads && first + nth < params.entries;
    const ByClass<T> sums = poll_and_sum<strip_rows, reads>(
        epoch.entry(block_rank, first + nth),
        keep_in_register(has_row ? params.tiling.blocks_per_sample - block_rank : 0),
        epoch.parity());
    if (workspace.readers == 1) {
      if (has_row) emit(nth, sums);
    } else if (thread < threads) {
      reader_sums[thread] = sums;
    }
  }
  if (workspace.readers == 1) return;
  named_barrier_sync(reduction_barrier, reducing_threads);
  reduce_columns<reducing_threads>(epoch.block, params.reader_sums, rank, warp, emit);
}

// From the global workspace to the totals in shared memory. All consumer threads call it, or all
// reducer threads.
template <int reducing_threads, class T>
__device__ void reduce_across_blocks(const Epoch<T>& epoch) {
  const BlockContext<T>& block = epoch.block;
  const Params<T>& params = block.params;
  const WorkspaceLayout& workspace = params.tiling.workspace;
  const unsigned rank = keep_in_register(threadIdx.x) % reducing_threads;
  const int warp = block.warp & ((reducing_threads / warp_size) - 1);
  auto* totals = block.template shared<ByClass<T>>(epoch.totals());
  const unsigned first = workspace.reduce_scatter ? block.rank * workspace.rows_per_block : 0;
  if (first < params.entries) {
    sum_over_blocks<reducing_threads>(
        epoch, first, rank, warp, [&](unsigned nth, ByClass<T> total) {
          if (!workspace.reduce_scatter) {
            totals[nth] = total;
          } else if (first + nth < params.entries) {
            publish(epoch.total_entry(first + nth), total, epoch.parity());
          }
        });
  }
  if (!workspace.reduce_scatter) return;
  // The all-gather after a reduce-scatter. Up to 512 channels take one iteration.
  constexpr int reads = (512 / reducing_threads) + 1;
#pragma unroll 1
  for (unsigned start = warp * warp_size; start < params.entries;
       start += reads * reducing_threads) {
    const unsigned row = start + (rank % warp_size);
    const int count = ceil_div(params.entries - static_cast<int>(row), reducing_threads);
    ByClass<T> sums[reads];
    poll<reducing_threads>(sums, epoch.total_entry(row), count, epoch.parity());
#pragma unroll
    for (int i = 0; i < reads; ++i) {
      if (i < count) totals[row + (i * reducing_threads)] = sums[i];
    }
  }
}

}  // namespace streamlap::kernels::loss
