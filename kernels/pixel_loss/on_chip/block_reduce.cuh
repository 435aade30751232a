#pragma once

#include "kernels/pixel_loss/on_chip/params.cuh"
#include "kernels/pixel_loss/on_chip/warp_reduce.cuh"

// Column sums of a table in shared memory. Few warps work on them while the rest wait, so every
// instruction is on the critical path.
namespace streamlap::kernels::loss {

// Calls `emit(column, total)` for each column. `rank` and `warp` may number the warps in any order.
template <int threads = consumer_threads, class T>
__device__ void reduce_columns(const BlockContext<T>& block, const ReductionTable& table,
                               unsigned rank, int warp, auto emit) {
  constexpr int in_flight = 4;
#pragma unroll 1
  for (; warp < table.warps; warp += threads / warp_size, rank += threads) {
    const unsigned rank_in_column = rank & (table.threads_per_column - 1);
    const unsigned column = rank >> table.log_threads_per_column;
    unsigned entry = block.memory + table.offset + (column * table.column_bytes) +
                     (rank_in_column * table.line_bytes);
    int lines_left = column < table.columns ? table.lines - static_cast<int>(rank_in_column) : 0;
    ByClass<T> total{};
#pragma unroll 1
    do {
      ByClass<T> batch[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight;
           ++i, lines_left -= table.threads_per_column, entry += table.step_bytes) {
        if (lines_left > 0) batch[i] = *shared_pointer<ByClass<T>>(entry);
      }
      total += (batch[0] += batch[1]) += (batch[2] += batch[3]);
    } while (warp_any(lines_left > 0));
    total = group_sum(total, table.log_threads_per_column);
    if (rank_in_column == 0 && column < table.columns) emit(column, total);
  }
}

}  // namespace streamlap::kernels::loss
