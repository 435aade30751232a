#pragma once

#include "kernels/pixel_loss/board.cuh"
#include "kernels/pixel_loss/slots.cuh"
#include "kernels/pixel_loss/table.cuh"

// Where a block posts its sums, and how it adds up those of the sample's other parts.
namespace streamlap::kernels::loss {

template <class T>
__device__ ByClass<T>* board_of(const Job<T>& job, int sample) {
  return advanced(job.boards, job.board_entries, sample);
}

// A block's exchanges are numbered. Its holders post at most two before they wait for the first, so
// no block can be so far ahead of another that it writes a page which that still reads.
template <class T>
struct Turn {
  const Block<T>& block;  // NOLINT(*-ref-data-members): it lasts as long as the kernel
  unsigned number;

  __device__ ByClass<T>* page() const {
    const Board& board = block.job.tiling.board;
    return advanced(board_of(block.job, block.team) + board.loss_entries, board.page_entries,
                    number % board_pages);
  }
  __device__ ByClass<T>* entry(unsigned part, unsigned row) const {
    const unsigned line = (row / strip_rows * block.job.tiling.parts) + part;
    return page() + ((line * strip_rows) + (row % strip_rows));
  }
  __device__ ByClass<T>* relayed(unsigned row) const {
    return page() + (block.job.tiling.board.totals + row);
  }
  __device__ unsigned parity() const { return number / board_pages % 2; }

  // Barriers for holders and gatherers together. Two exchanges can be open, so each has a pair.
  static constexpr int both = holders + gatherers;
  __device__ int posted() const { return 2 + static_cast<int>(number % 2); }
  __device__ int gathered() const { return 4 + static_cast<int>(number % 2); }

  __device__ int totals() const { return block.job.totals[number % board_pages]; }
};

// Of the block's own entries, by all its threads. The grid synchronises after this.
template <class T>
__device__ void clear_board(const Block<T>& block) {
  const Job<T>& job = block.job;
  // Warps leave this loop whole, or the compiler would guard every later shuffle.
#pragma unroll 1
  for (unsigned row = threadIdx.x; in_any_lane(row < job.entries); row += block_threads) {
    if (row >= job.entries) continue;
#pragma unroll
    for (unsigned number = 0; number < board_pages; ++number) {
      const Turn<T> turn{block, number};
      post(turn.entry(block.part, row), {}, 1);
      if (block.part == 0) post(turn.relayed(row), {}, 1);
    }
  }
#pragma unroll 1
  for (unsigned sample = block.team + (threadIdx.x * job.teams); sample < job.samples;
       sample += block_threads * job.teams) {
    post(board_of(job, sample) + block.part, {}, 1);
  }
}

// Calls `take(n, the total of row first + n)`. Neighbouring lanes read neighbouring rows, since a
// load costs by the cache lines that it touches.
template <int crew, class T>
__device__ void add_up_parts(const Turn<T>& turn, unsigned first, unsigned rank, int warp,
                             auto take) {
  constexpr int crews_barrier = 6;
  constexpr int reads = board_reads(crew);
  const Job<T>& job = turn.block.job;
  const Board& board = job.tiling.board;
  const int threads = board.readers * board.rows_gathered;
  auto* mailbox = turn.block.template shared<ByClass<T>>(job.gathered.offset);
#pragma unroll 1
  for (int start = warp * warp_size; start < threads; start += crew) {
    const int thread = start + static_cast<int>(rank % warp_size);
    const auto [reader, nth] = job.rows_gathered.divide(thread);
    const int part = reader * reads;
    const bool has_row = thread < threads && first + nth < job.entries;
    const ByClass<T> sums = collect<strip_rows, reads>(
        turn.entry(part, first + nth), kept_in_register(has_row ? job.tiling.parts - part : 0),
        turn.parity());
    if (board.readers == 1) {
      if (has_row) take(nth, sums);
    } else if (thread < threads) {
      mailbox[thread] = sums;
    }
  }
  if (board.readers == 1) return;
  sync_barrier(crews_barrier, crew);
  add_up<crew>(turn.block, job.gathered, rank, warp, take);
}

// From the board to the block's totals, by all the holders or all the gatherers.
template <int crew, class T>
__device__ void gather(const Turn<T>& turn) {
  const Block<T>& block = turn.block;
  const Job<T>& job = block.job;
  const Board& board = job.tiling.board;
  const unsigned rank = kept_in_register(threadIdx.x) % crew;
  const int warp = block.warp & ((crew / warp_size) - 1);
  auto* totals = block.template shared<ByClass<T>>(turn.totals());
  const unsigned first = board.relays ? block.part * board.rows_gathered : 0;
  if (first < job.entries) {
    add_up_parts<crew>(turn, first, rank, warp, [&](unsigned nth, ByClass<T> total) {
      if (!board.relays) {
        totals[nth] = total;
      } else if (first + nth < job.entries) {
        post(turn.relayed(first + nth), total, turn.parity());
      }
    });
  }
  if (!board.relays) return;
  // Up to 512 channels take one trip.
  constexpr int reads = (512 / crew) + 1;
#pragma unroll 1
  for (unsigned start = warp * warp_size; start < job.entries; start += reads * crew) {
    const unsigned row = start + (rank % warp_size);
    const int count = ceil_div(job.entries - static_cast<int>(row), crew);
    ByClass<T> sums[reads];
    await<crew>(sums, turn.relayed(row), count, turn.parity());
#pragma unroll
    for (int i = 0; i < reads; ++i) {
      if (i < count) totals[row + (i * crew)] = sums[i];
    }
  }
}

}  // namespace streamlap::kernels::loss
