#include "streamlap/detail/staging/pool.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {
namespace {

constexpr std::size_t bytes_per_signal = 8 * kibi;
constexpr std::size_t min_slots = 8;

thread_local std::size_t rings_of_this_thread = 0;

struct Registry {
  std::mutex mutex;
  std::map<int, std::shared_ptr<StagingPool>> pools;
  // Their memory has gone, and its addresses may be another's by now.
  std::vector<std::shared_ptr<StagingPool>> lost;
};

// Never destroyed: at exit, CUDA may have gone first.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

PinnedRing::PinnedRing(std::size_t bytes, unsigned ring_number)
    : data(bytes),
      signals(std::max(min_slots, bytes / bytes_per_signal) + 1),
      ring(data, signals),
      number(ring_number) {}

std::shared_ptr<StagingPool> StagingPool::of_current_device() {
  const int device = current_device();
  const std::scoped_lock lock(registry().mutex);
  std::shared_ptr<StagingPool>& pool = registry().pools[device];
  if (pool && pool->was_reset()) {
    std::ranges::fill(pool->served_, nullptr);
    registry().lost.push_back(std::move(pool));
  }
  if (!pool) pool = std::make_shared<StagingPool>();
  return pool;
}

void StagingPool::release_all() {
  const std::scoped_lock lock(registry().mutex);
  std::erase_if(registry().pools, [](const auto& entry) {
    const auto is_idle = [](const Ring* ring) { return ring == nullptr || ring->idle(); };
    return !entry.second || std::ranges::all_of(entry.second->served_, is_idle);
  });
}

void StagingPool::fill_idle_rings(std::byte value) {
  const std::shared_ptr<StagingPool> pool = of_current_device();
  const std::scoped_lock lock(pool->mutex_);
  for (const PinnedRing& ring : pool->rings_) {
    if (!ring.claimed && ring.ring.idle()) parallel_fill(ring.data, value);
  }
}

StagingPool::StagingPool() : near_cores_(cores_near_device()), threads_(served_, near_cores_) {}

bool StagingPool::was_reset() const {
  return allocation_id_ != 0 &&
         allocation_at(served_.front().load()->memory().data()).id + 1 != allocation_id_;
}

PinnedRing* StagingPool::choose(std::size_t bytes) {
  const auto drawbacks = [&](const PinnedRing& ring) {
    return std::tuple(ring.claimed, ring.data.size() < bytes, !ring.ring.idle());
  };
  const auto best = std::ranges::min_element(rings_, {}, drawbacks);
  if (best != rings_.end() && drawbacks(*best) == std::tuple(false, false, false)) return &*best;
  // A thread that has rings already, as when a launch calls `upload`, must not wait for more.
  const bool is_nested = rings_of_this_thread != 0;
  if (rings_.size() < max_rings &&
      (pinned_bytes_ + bytes <= default_pinned_memory || (is_nested && best->claimed))) {
    // Pinned memory comes from the NUMA node of the thread that asks for it.
    const CoreScope near(near_cores_);
    PinnedRing& made = rings_.emplace_back(bytes, rings_.size());
    pinned_bytes_ += bytes;
    served_.at(made.number) = &made.ring;
    if (made.number == 0) allocation_id_ = allocation_at(made.data.data()).id + 1;
    return &made;
  }
  return best->claimed ? nullptr : &*best;
}

// All at once, since threads that each held one and waited for another would wait for ever.
void StagingPool::claim(std::span<PinnedRing*> rings, std::size_t bytes) {
  std::unique_lock lock(mutex_);
  const auto set_claimed = [&](bool claimed) {
    for (PinnedRing* ring : rings) {
      if (ring != nullptr) ring->claimed = claimed;
    }
  };
  unclaimed_.wait(lock, [&] {
    std::ranges::fill(rings, nullptr);
    try {
      for (PinnedRing*& ring : rings) {
        ring = choose(bytes);
        set_claimed(true);
      }
    } catch (...) {
      set_claimed(false);
      throw;
    }
    const bool complete = std::ranges::count(rings, nullptr) == 0;
    set_claimed(complete);
    return complete;
  });
  rings_of_this_thread += rings.size();
}

void StagingPool::unclaim(PinnedRing& ring) {
  {
    const std::scoped_lock lock(mutex_);
    ring.claimed = false;
    --rings_of_this_thread;
  }
  unclaimed_.notify_all();
}

}  // namespace streamlap
