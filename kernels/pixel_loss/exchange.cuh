#pragma once

#include "kernels/pixel_loss/board.cuh"
#include "kernels/pixel_loss/lanes.cuh"
#include "kernels/pixel_loss/slots.cuh"

// How the groups' sums become a sample's totals. All of a block's holders call the functions here.
// Few warps have work in them and the rest wait, so every instruction counts.
namespace streamlap::kernels::loss {

// Calls `take(column, its total)`. `rank` and `warp` may count the holders in any order of warps.
template <class T>
__device__ void add_up(const Block<T>& block, const Table& table, unsigned rank, int warp,
                       auto take) {
  constexpr int in_flight = 4;
#pragma unroll 1
  for (; warp < table.warps; warp += holders / warp_size, rank += holders) {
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

template <class T>
__device__ ByClass<T>* board_of(const Job<T>& job, int sample) {
  return advanced(job.boards, job.board_entries, sample);
}

// A team writes the two pages of its first sample's board in turn. No block can be two exchanges
// ahead of another, so nobody still reads the page that it writes.
template <class T>
class Exchange {
 public:
  __device__ explicit Exchange(const Block<T>& block)
      : block_(block),
        board_(block.job.tiling.board),
        pages_(board_of(block.job, block.team) + board_.loss_entries) {}

  // Of the block's own entries, by all its threads. The grid synchronises after this.
  __device__ void clear() const {
    const Job<T>& job = block_.job;
    // Warps leave this loop whole, or the compiler would guard every later shuffle.
#pragma unroll 1
    for (unsigned row = threadIdx.x; in_any_lane(row < job.entries); row += block_threads) {
      if (row >= job.entries) continue;
      for (ByClass<T>* page : {pages_, pages_ + board_.page_entries}) {
        post(page + entry_of(block_.part, row), {}, 1);
        if (block_.part == 0) post(page + board_.totals + row, {}, 1);
      }
    }
#pragma unroll 1
    for (unsigned sample = block_.team + (threadIdx.x * job.teams); sample < job.samples;
         sample += block_threads * job.teams) {
      post(board_of(job, sample) + block_.part, {}, 1);
    }
  }

  // From the groups' sums, which must be complete, to the totals of `pass`.
  __device__ void run(int pass) {
    const Job<T>& job = block_.job;
    const SharedLayout& shared = job.tiling.shared;
    auto* totals =
        block_.template shared<ByClass<T>>(pass == for_means ? shared.totals[0] : shared.totals[1]);
    const unsigned rank = kept_in_register(threadIdx.x);
    if (job.tiling.parts == 1) {
      return add_up(block_, job.sums, rank, block_.warp,
                    [&](unsigned row, ByClass<T> sums) { totals[row] = sums; });
    }

    ByClass<T>* page = advanced(pages_, board_.page_entries, count_ & 1U);
    const unsigned parity = (count_++ >> 1U) & 1U;
    add_up(block_, job.sums, rank, block_.warp, [&](unsigned row, ByClass<T> sums) {
      post(page + entry_of(block_.part, row), sums, parity);
    });
    const unsigned first = board_.relays ? block_.part * board_.rows_gathered : 0;
    if (first < job.entries) {
      gather(page, parity, first, rank, [&](unsigned nth, ByClass<T> total) {
        if (!board_.relays) {
          totals[nth] = total;
        } else if (first + nth < job.entries) {
          post(page + (board_.totals + first + nth), total, parity);
        }
      });
    }
    if (!board_.relays) return;
#pragma unroll 1
    for (unsigned start = block_.warp * 2 * warp_size; start < job.entries; start += 2 * holders) {
      const unsigned row = start + (rank % warp_size);
      const int rows_left = job.entries - static_cast<int>(row);
      ByClass<T> pair[2];
      await<warp_size>(pair, page + (board_.totals + row), (rows_left + warp_size - 1) / warp_size,
                       parity);
      if (rows_left > 0) totals[row] = pair[0];
      if (rows_left > warp_size) totals[row + warp_size] = pair[1];
    }
  }

 private:
  __device__ unsigned entry_of(unsigned part, unsigned row) const {
    return (((row / strip_rows * block_.job.tiling.parts) + part) * strip_rows) +
           (row % strip_rows);
  }

  // Calls `take(n, the total of row first + n)`. Neighbouring lanes read neighbouring rows, since a
  // load costs by the cache lines that it touches.
  __device__ void gather(const ByClass<T>* page, unsigned parity, unsigned first, unsigned rank,
                         auto take) const {
    const Job<T>& job = block_.job;
    const int threads = board_.readers * board_.rows_gathered;
    auto* mailbox = block_.template shared<ByClass<T>>(job.gathered.offset);
#pragma unroll 1
    for (int start = block_.warp * warp_size; start < threads; start += holders) {
      const int thread = start + static_cast<int>(rank % warp_size);
      const auto [reader, nth] = job.rows_gathered.divide(thread);
      const int part = reader * board_reads;
      const bool reads = thread < threads && first + nth < job.entries;
      const ByClass<T> sums = collect<strip_rows, board_reads>(
          page + entry_of(part, first + nth), kept_in_register(reads ? job.tiling.parts - part : 0),
          parity);
      if (board_.readers == 1) {
        if (reads) take(nth, sums);
      } else {
        mailbox[thread] = sums;
      }
    }
    if (board_.readers == 1) return;
    sync_holders();
    add_up(block_, job.gathered, rank, block_.warp, take);
  }

  Block<T> block_;
  const Board& board_;  // NOLINT(*-ref-data-members): the kernel's parameter
  ByClass<T>* pages_;
  unsigned count_ = 0;
};

// From the holders' losses, which must be complete: to the batch or, where blocks share a sample,
// to the board.
template <class T>
__device__ void report_losses(const Block<T>& block, int first) {
  const Job<T>& job = block.job;
  // From the last warp down, since the first have an exchange to begin.
  constexpr int last_warp = (holders / warp_size) - 1;
  add_up(block, job.losses, kept_in_register(threadIdx.x) ^ (last_warp * warp_size),
         last_warp - block.warp, [&](unsigned sample, ByClass<T> sums) {
           const auto [pixel_terms, gap] = sums;
           // Written so that a NaN stays in.
           const T centre_hinge = gap > job.beta ? 0 : job.beta - gap;
           block.template shared<T>(job.tiling.shared.centre_hinges)[sample] = centre_hinge;
           const T loss = pixel_terms + (block.part == 0 ? centre_hinge : 0);
           if (job.tiling.parts > 1) {
             post(board_of(job, first) + block.part, {loss, 0}, 0);
           } else if (first + sample < job.samples) {
             job.batch.losses[first + sample] = loss;
           }
         });
}

template <class T>
__device__ void collect_losses(const Block<T>& block) {
  const Job<T>& job = block.job;
#pragma unroll 1
  for (unsigned sample = (block.warp * gridDim.x) + blockIdx.x; sample < job.samples;
       sample += gridDim.x * (holders / warp_size)) {
    const T loss = sum_over_warp(
        collect<warp_size, board_reads>(board_of(job, sample) + lane(),
                                        (job.tiling.parts - lane() + warp_size - 1) / warp_size, 0)
            .negative);
    if (lane() == 0) job.batch.losses[sample] = loss;
  }
}

}  // namespace streamlap::kernels::loss
