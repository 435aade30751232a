#pragma once

#include "kernels/mbarrier.cuh"
#include "kernels/pixel_loss/on_chip/params.cuh"

namespace streamlap::kernels::loss {

inline constexpr int block_threads = consumer_threads + support_threads;

__device__ inline void sync_consumers() { named_barrier_sync(1, consumer_threads); }

// A tile's shared-memory addresses in its stage. Data keeps its alignment from global memory.
struct alignas(16) StageView {
  unsigned mask;
  unsigned pivots;
  unsigned values;
  std::uint16_t samples;
  std::uint16_t pixels;
};

// A multi-stage pipeline in shared memory, with a `full` and an `empty` mbarrier per stage. Its
// calls are named as cuda::pipeline's. Producers and consumers each keep their own position in the
// ring, and all threads of a side make the same calls.
template <class T>
class StageRing {
 public:
  __device__ explicit StageRing(const BlockContext<T>& block) : block_(block) {}

  // A block-wide barrier must follow.
  __device__ void init() const {
    if (threadIdx.x >= max_stages) return;
    state().full[threadIdx.x].init(block_.params.tiling.producer_threads());
    state().empty[threadIdx.x].init(consumer_threads);
  }

  __device__ StageView view_of(const Tile& tile) const {
    const Params<T>& params = block_.params;
    const SharedLayout& shared = params.tiling.shared;
    const unsigned header = block_.memory + shared.headers + (index_ * shared.header_bytes);
    const unsigned values = block_.memory + shared.values + (index_ * shared.values_step);
    return {header + misalignment_of(params.batch.mask + tile.first_in_mask),
            header + shared.pivots, values + misalignment_of(params.batch.features + tile.first),
            static_cast<std::uint16_t>(tile.samples), static_cast<std::uint16_t>(tile.pixels)};
  }

  __device__ void producer_acquire() const {
    if (phase_ > 0) state().empty[index_].wait((phase_ - 1) & 1U);
  }
  // These three are for two stages that overlap.
  __device__ bool is_first() const { return index_ == 0; }
  __device__ bool is_at_start() const { return phase_ + index_ == 0; }
  __device__ void producer_acquire_overlap() const {
    state().empty[1 - index_].wait((phase_ + index_ - 1) & 1U);
  }
  // The stage becomes full when the calling threads' copies have completed.
  __device__ void producer_commit(const StageView& stage) {
    if (threadIdx.x == consumer_threads) state().views[index_] = stage;
    state().full[index_].arrive_after_copies();
    advance();
  }

  __device__ StageView consumer_wait() const {
    state().full[index_].wait(phase_ & 1U);
    return state().views[index_];
  }
  // Every consumer thread arrives, since racecheck does not follow one arrival for a whole warp.
  __device__ void consumer_release() {
    state().empty[index_].arrive();
    advance();
  }

 private:
  struct State {
    StageView views[max_stages];
    MBarrier full[max_stages];
    MBarrier empty[max_stages];
  };
  static_assert(sizeof(State) <= SharedLayout::barrier_bytes);

  __device__ State& state() const { return *block_.template shared<State>(0); }
  __device__ void advance() {
    if (++index_ < block_.params.tiling.stages) return;
    index_ = 0;
    ++phase_;
  }

  BlockContext<T> block_;
  int index_ = 0;
  unsigned phase_ = 0;
};

}  // namespace streamlap::kernels::loss
