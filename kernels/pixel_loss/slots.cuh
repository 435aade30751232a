#pragma once

#include "kernels/phase_barrier.cuh"
#include "kernels/pixel_loss/job.cuh"

namespace streamlap::kernels::loss {

inline constexpr int block_threads = holders + helpers;

__device__ inline void sync_holders() { sync_barrier(1, holders); }

// Where a tile lies in its slot, as addresses. Bytes keep the alignment that they had.
struct alignas(16) Landing {
  unsigned mask;
  unsigned pivots;
  unsigned values;
  std::uint16_t samples;
  std::uint16_t pixels;
};

// A ring of slots in shared memory. The loaders fill them in turn, and the holders empty them. Each
// side keeps its own place in the ring, and all its threads make the same calls.
template <class T>
class Slots {
 public:
  __device__ explicit Slots(const Block<T>& block) : block_(block) {}

  // The block synchronises after this.
  __device__ void reset() const {
    if (threadIdx.x >= most_slots) return;
    state().landed[threadIdx.x].reset(block_.job.tiling.loaders());
    state().emptied[threadIdx.x].reset(holders);
  }

  __device__ Landing landing(const Tile& tile) const {
    const Job<T>& job = block_.job;
    const SharedLayout& shared = job.tiling.shared;
    const unsigned header = block_.memory + shared.headers + (index_ * shared.header_bytes);
    const unsigned values = block_.memory + shared.values + (index_ * shared.values_step);
    return {header + skew_of(job.batch.mask + tile.first_in_mask), header + shared.pivots,
            values + skew_of(job.batch.features + tile.first),
            static_cast<std::uint16_t>(tile.samples), static_cast<std::uint16_t>(tile.pixels)};
  }

  __device__ void wait_until_empty() const {
    if (lap_ > 0) state().emptied[index_].wait((lap_ - 1) & 1U);
  }
  // Of two slots that have bytes in common.
  __device__ bool is_first() const { return index_ == 0; }
  __device__ bool is_at_start() const { return lap_ + index_ == 0; }
  __device__ void wait_until_other_is_empty() const {
    state().emptied[1 - index_].wait((lap_ + index_ - 1) & 1U);
  }
  // It counts as full when the calling threads' copies have landed.
  __device__ void fill(const Landing& landing) {
    if (threadIdx.x == holders) state().landings[index_] = landing;
    state().landed[index_].arrive_after_copies();
    advance();
  }

  __device__ Landing wait_until_full() const {
    state().landed[index_].wait(lap_ & 1U);
    return state().landings[index_];
  }
  // Every holder arrives: racecheck does not follow one arrival for a whole warp.
  __device__ void empty() {
    state().emptied[index_].arrive();
    advance();
  }

 private:
  struct State {
    Landing landings[most_slots];
    PhaseBarrier landed[most_slots];
    PhaseBarrier emptied[most_slots];
  };
  static_assert(sizeof(State) <= SharedLayout::barrier_bytes);

  __device__ State& state() const { return *block_.template shared<State>(0); }
  __device__ void advance() {
    if (++index_ < block_.job.tiling.slots) return;
    index_ = 0;
    ++lap_;
  }

  Block<T> block_;
  int index_ = 0;
  unsigned lap_ = 0;
};

}  // namespace streamlap::kernels::loss
