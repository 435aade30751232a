#pragma once

#include "kernels/pixel_loss/job.cuh"
#include "kernels/pixel_loss/lanes.cuh"

// Adds up a table in shared memory. Few warps have work in this and the rest wait, so every
// instruction counts.
namespace streamlap::kernels::loss {

// Calls `take(column, its total)`. `rank` and `warp` may count the threads in any order of warps.
template <int threads = holders, class T>
__device__ void add_up(const Block<T>& block, const Table& table, unsigned rank, int warp,
                       auto take) {
  constexpr int in_flight = 4;
#pragma unroll 1
  for (; warp < table.warps; warp += threads / warp_size, rank += threads) {
    const unsigned adder = rank & (table.adders - 1);
    const unsigned column = rank >> table.log_adders;
    unsigned entry =
        block.memory + table.offset + (column * table.column_bytes) + (adder * table.line_bytes);
    int lines_left = column < table.columns ? table.lines - static_cast<int>(adder) : 0;
    ByClass<T> total{};
#pragma unroll 1
    do {
      ByClass<T> batch[in_flight] = {};
#pragma unroll
      for (int i = 0; i < in_flight; ++i, lines_left -= table.adders, entry += table.step_bytes) {
        if (lines_left > 0) batch[i] = *at_shared_address<ByClass<T>>(entry);
      }
      total += (batch[0] += batch[1]) += (batch[2] += batch[3]);
    } while (in_any_lane(lines_left > 0));
    total = sum_over_lanes(total, table.log_adders);
    if (adder == 0 && column < table.columns) take(column, total);
  }
}

}  // namespace streamlap::kernels::loss
