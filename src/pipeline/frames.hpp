#pragma once

#include <atomic>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "streamlap/detail/execute/runner.hpp"
#include "streamlap/frame.hpp"

namespace streamlap {

// Work that has been enqueued.
class PendingWork {
 public:
  virtual ~PendingWork() = default;

  // Waits for it, and does the host's part.
  virtual Counts finish() = 0;
  // Whether `finish` would not have to wait for the GPU.
  [[nodiscard]] virtual bool is_done() const = 0;
  // If so, no stream can wait for it.
  [[nodiscard]] virtual bool ends_on_host() const = 0;
  virtual void precede(cudaStream_t stream) = 0;
};

// What a `Frame` refers to. Whichever thread asks first finishes the work.
class FrameState {
 public:
  explicit FrameState(std::unique_ptr<PendingWork> work, bool holds_the_host = false)
      : work_(std::move(work)), holds_the_host_(holds_the_host) {}
  explicit FrameState(Counts counts) : counts_(std::move(counts)) {}
  explicit FrameState(std::exception_ptr error) : error_(std::move(error)) {}

  // These keep an error for `wait` to throw.
  void finish() noexcept;
  [[nodiscard]] bool done() noexcept;
  [[nodiscard]] bool ends_on_host();
  // False if it has finished instead.
  bool precede(cudaStream_t stream);
  Counts wait();
  // Whether `Frame::precede` has to wait for it.
  [[nodiscard]] bool holds_the_host() const { return holds_the_host_; }

  // Of a finished frame; null once `wait` has thrown it.
  [[nodiscard]] std::exception_ptr unseen_error() const { return seen_ ? nullptr : error_; }

 private:
  void finish_locked() noexcept;

  std::mutex mutex_;
  std::unique_ptr<PendingWork> work_;
  bool holds_the_host_ = false;
  Counts counts_;
  std::exception_ptr error_;
  std::atomic<bool> seen_ = false;
};

using SharedFrame = std::shared_ptr<FrameState>;

struct ArrayUse {
  HostArray array;
  bool reads = false;
  bool writes = false;
};
using ArrayUses = std::span<const ArrayUse>;

// A pipeline's frames in flight, each on a runner of its own, and those that have failed.
class FramesInFlight {
 public:
  explicit FramesInFlight(std::vector<int> devices) : devices_(std::move(devices)) {}
  ~FramesInFlight() { finish_all(); }
  FramesInFlight(const FramesInFlight&) = delete;
  FramesInFlight& operator=(const FramesInFlight&) = delete;

  // The runner for the next frame, once fewer than `limit` are in flight.
  Runner& next_runner(std::size_t limit);
  // That runner's frame.
  void add(SharedFrame frame, ArrayUses uses);
  void add_failed(SharedFrame frame, ArrayUses uses);

  // The frames that write what these uses touch, or read what they write. Those that no stream can
  // wait for are finished instead.
  [[nodiscard]] std::vector<SharedFrame> predecessors(ArrayUses uses);
  // Throws the error of a frame that should have written what they read, unless it has been seen.
  void require_inputs(ArrayUses uses);

  void finish_all();
  // Finishes all, and throws the first error that nobody has seen.
  void wait();
  // Finishes all, and frees their device memory.
  void unload();

 private:
  struct Entry {
    SharedFrame frame;
    std::vector<ArrayUse> uses;
  };
  struct Lane : Entry {
    explicit Lane(const std::vector<int>& devices) : runner({devices}) {}
    Runner runner;
  };

  void finish(Lane& lane);

  std::vector<int> devices_;
  std::deque<Lane> lanes_;
  std::size_t turn_ = 0;
  std::vector<Entry> failed_;
};

}  // namespace streamlap
