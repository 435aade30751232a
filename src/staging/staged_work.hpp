#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "streamlap/detail/plan/view_layout.hpp"
#include "streamlap/detail/staging/pool.hpp"
#include "streamlap/spec.hpp"

namespace streamlap {

// What takes slots across PCIe. The copy engines need no multiprocessor, so they suit a GPU that is
// busy or shared. A kernel is faster on an idle one, and lets slots be narrowed.
enum class Carrier : std::uint8_t { engines, kernel };

// A pageable array or a view, and its place on the device.
struct StagedCopy {
  HostArray host;
  std::byte* device = nullptr;
};

// The staged transfers of one run or one copy, on the current device. Each is enqueued on a stream
// as `cudaMemcpyAsync` would be on pinned memory, and then goes on with no help from the caller:
//
//   StagedWork work({.uploads = bytes}, probe);
//   work.carry(Direction::up, copies, Carrier::engines, stream);
//   work.close();
//   work.wait();
//
// Uploads read their arrays at once, unless `follow` came first. One thread at a time may use it.
class StagedWork {
 public:
  struct Needs {
    // About how many bytes go each way. Launches on slots count as downloads.
    std::size_t uploads = 0;
    std::size_t downloads = 0;
    std::size_t pinned_memory = default_pinned_memory;
    std::size_t piece_bytes = 0;  // the most in a slot that a kernel carries; 0 for the usual
  };
  // Queries the streams, and throws if they have failed. Signals alone would never tell.
  using Probe = std::function<void()>;

  StagedWork(const Needs& needs, Probe probe);
  ~StagedWork() { close(); }
  StagedWork(const StagedWork&) = delete;
  StagedWork& operator=(const StagedWork&) = delete;

  // No array is read until the work that is on the stream now is done.
  void follow(cudaStream_t stream);
  // A kernel may carry each direction on only one stream, since it holds multiprocessors while it
  // waits for the slots before its own.
  void carry(Direction direction, std::span<const StagedCopy> copies, Carrier carrier,
             cudaStream_t stream);
  // `launch` enqueues work on the parts' `staged` addresses. Throws `Unsupported` if they do not
  // fit into a ring.
  void launch_on_slot(std::span<Part> parts, cudaStream_t stream,
                      const std::function<void()>& launch);
  // Nothing more will be enqueued, and others may use the rings.
  void close() noexcept;

  // These count the host's part too.
  [[nodiscard]] bool done() const;
  void precede(cudaStream_t stream) const;
  // Helps with the copies. Throws what the probe, a fill or a drain throws.
  void wait();
  // After a failure, once the streams are idle or lost. Returns when no thread touches the arrays.
  void abandon() noexcept;

 private:
  struct Channel {
    PinnedRing* pinned = nullptr;
    SlotRange slots;
    std::size_t bytes = 0;
    bool had_slots = false;  // of others, when it was claimed

    [[nodiscard]] Ring& ring() const { return pinned->ring; }
  };

  SlotSignals& add(Channel& channel, std::span<Part> parts, std::size_t piece_bytes);
  void publish(Channel& channel);
  void enqueue_ready(Channel& channel, const SlotSignals& signals, cudaStream_t stream);
  void carry_by_engines(Direction direction, std::span<const StagedCopy> copies,
                        cudaStream_t stream);
  void carry_rearranged(Direction direction, const Rearranged& view, std::byte* device,
                        cudaStream_t stream);
  void carry_by_kernel(Direction direction, std::span<const StagedCopy> copies,
                       cudaStream_t stream);
  [[nodiscard]] Part part_of(Direction direction, const HostArray& host, std::size_t done,
                             std::size_t max_bytes, std::size_t skew) const;
  [[nodiscard]] Channel& channel_of(Direction direction) {
    return channels_.at(static_cast<std::size_t>(direction));
  }
  void help_until(const std::function<bool()>& ready);

  std::shared_ptr<StagingPool> pool_ = StagingPool::of_current_device();
  std::array<Channel, 2> channels_;
  Probe probe_;
  std::size_t window_;
  std::size_t piece_limit_;
  std::size_t threads_;
  bool called_threads_ = false;
  bool closed_ = false;
};

}  // namespace streamlap
