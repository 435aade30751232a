#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>
#include <span>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/staging/threads.hpp"

namespace streamlap {

// A ring with its pinned memory.
struct PinnedRing {
  PinnedRing(std::size_t bytes, unsigned ring_number);

  PinnedBuffer<std::byte> data;
  PinnedBuffer<SlotSignals> signals;
  Ring ring;
  unsigned number;
  unsigned launches = 0;
  bool claimed = false;
};

// The rings and threads of one device, which all pipelines and copies of the process share. Rings
// are pinned as they are needed, up to `default_pinned_memory` in all.
class StagingPool {
 public:
  static constexpr std::size_t max_rings = 32;

  // After `cudaDeviceReset`, it is a new one.
  static std::shared_ptr<StagingPool> of_current_device();
  // Lets go of each device's pool, unless work is on its way.
  static void release_all();
  // For benchmarks, in which no earlier run's results may pass for the next one's.
  static void fill_idle_rings(std::byte value);

  StagingPool();

  // Sets each entry to a ring that no other thread adds slots to, of `bytes` if the limit allows.
  // An idle one is preferred. It waits if other threads are adding to all.
  void claim(std::span<PinnedRing*> rings, std::size_t bytes);
  void unclaim(PinnedRing& ring);

  void wake(std::size_t threads) { threads_.wake(threads); }

 private:
  PinnedRing* choose(std::size_t bytes);
  [[nodiscard]] bool was_reset() const;

  Cores near_cores_;
  std::mutex mutex_;
  std::condition_variable unclaimed_;
  std::deque<PinnedRing> rings_;
  std::size_t pinned_bytes_ = 0;
  // Of the first ring's memory.
  std::atomic<unsigned long long> allocation_id_ = 0;
  std::array<std::atomic<Ring*>, max_rings> served_{};
  StagingThreads threads_;
};

}  // namespace streamlap
