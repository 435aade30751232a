#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "streamlap/detail/staging/ring.hpp"
#include "streamlap/detail/support/cores.hpp"

namespace streamlap {

// The limit from `set_staging_threads` or STREAMLAP_THREADS, within the usable cores. It counts a
// caller that waits, since that one helps.
std::size_t staging_threads();
void limit_staging_threads(std::size_t threads);

// Waking the threads takes about as long as the driver does to stage this much.
inline constexpr std::size_t worth_waking_threads = 2 * mebi;
inline constexpr std::chrono::microseconds awake_between_calls(1500);

inline void relax_cpu() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// The threads that fill and drain some rings. They make no CUDA call, so no launch, profiler or
// `cudaFree` can hold them up. They start as they are needed, and sleep while there is nothing to
// copy. As long as the GPU has a slot, one of them looks at it now and then.
class StagingThreads {
 public:
  // `rings` has to outlive this. Entries may be set later, in order.
  StagingThreads(std::span<const std::atomic<Ring*>> rings, Cores preferred);
  ~StagingThreads();
  StagingThreads(const StagingThreads&) = delete;
  StagingThreads& operator=(const StagingThreads&) = delete;

  // After slots were added: sees to it that one thread is awake, and up to `wanted`.
  void wake(std::size_t wanted);

 private:
  void rouse(std::size_t wanted);
  void serve(std::size_t number, const std::stop_token& stop);
  // Returns the ring in which it found some.
  Ring* work_once();
  [[nodiscard]] bool has_slots() const;
  [[nodiscard]] std::uint64_t all_slots() const;
  void sleep(const std::stop_token& stop);

  std::span<const std::atomic<Ring*>> rings_;
  Cores preferred_;
  alignas(64) std::atomic<std::size_t> awake_ = 0;
  alignas(64) std::atomic<std::size_t> limit_ = 1;
  std::atomic<std::size_t> relayed_ = 0;  // how many should be awake, unless it has been seen to
  alignas(64) std::mutex mutex_;
  std::condition_variable called_;
  std::size_t calls_ = 0;  // sleepers that are told to wake, and count as awake
  bool has_watcher_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace streamlap
