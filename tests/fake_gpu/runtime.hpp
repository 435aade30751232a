#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <thread>

#include "tests/fake_gpu/fake_gpu.hpp"
#include "tests/fake_gpu/work_queue.hpp"

// The state that the fake's source files share. Tests include fake_gpu.hpp only.
namespace fake_gpu {

struct GraphNode {
  Work work;
  std::vector<std::size_t> after;
};
using GraphNodes = std::vector<GraphNode>;

struct Capture {
  GraphNodes nodes;
  cudaStream_t origin = nullptr;
  std::thread::id thread;
  cudaStreamCaptureMode mode{};
  bool invalidated = false;
  bool ended = false;
};

// What a stream's next work follows, and what an event stands for.
struct Position {
  OperationPtr last;
  std::shared_ptr<Capture> capture;
  std::vector<std::size_t> last_nodes;
};

struct StreamState : Position {
  int device = 0;
  int context = 0;
  bool blocking = true;
};

struct EventState : Position {
  int context = 0;
  bool timed = true;
};

enum class MemoryKind : std::uint8_t { device, pinned, registered, managed };

struct Allocation {
  std::size_t size = 0;
  MemoryKind kind{};
  int device = 0;
  std::uint64_t id = 0;
  bool freed = false;  // kept, so that its address can be recognised and given out again
  bool read_only = false;
};

struct Runtime {
  std::mutex mutex;
  Machine machine;
  WorkQueue queue;
  cudaError_t sticky_error = cudaSuccess;
  std::optional<Failure> failure;
  bool failure_happened = false;
  std::size_t queries_in_a_row = 0;
  std::vector<std::string_view> calls;
  std::vector<std::string> violations;
  Usage live;
  Usage peak;

  std::uintptr_t next_id = 16;  // of handles and buffers, above the special streams
  std::map<cudaStream_t, StreamState> streams;
  std::map<int, StreamState> null_streams;  // by context
  OperationPtr destroyed_streams_end;       // their work goes on
  std::map<cudaEvent_t, EventState> events;
  std::map<const void*, GraphNodes> graphs;
  std::map<const std::byte*, Allocation> allocations;
  std::set<std::uint64_t> live_buffers;

  template <class Handle>
  Handle new_handle() {
    return reinterpret_cast<Handle>(next_id++);  // NOLINT(*-int-to-ptr): never dereferenced
  }
  void add(std::size_t Usage::* what, std::size_t amount = 1) {
    live.*what += amount;
    peak.*what = std::max(peak.*what, live.*what);
  }
  void lose_context(cudaError_t error);
  cudaError_t violation(std::string text, cudaError_t error);
};

Runtime& runtime();
int& current_device();
// A primary context has its device's number, and others have that modulo `max_devices`. It is -1
// until the thread's first call.
int& current_context();
inline constexpr int max_devices = 16;

// One call of the runtime: it holds the lock, is logged, and may be made to fail.
class Call {
 public:
  explicit Call(std::string_view name);

  // Runs `body` unless the call is to fail, and remembers the error for `cudaGetLastError`.
  cudaError_t operator()(const std::function<cudaError_t()>& body) const;
  // For waits and releases, which take effect even so.
  cudaError_t even_if_failing(const std::function<cudaError_t()>& body) const;
  // For what a lost context does not affect.
  cudaError_t without_context(const std::function<cudaError_t()>& body) const;

  Lock& lock() { return lock_; }

 private:
  Lock lock_;
  cudaError_t injected_ = cudaSuccess;
};

// streams.cpp. The first gives null for a stale handle.
StreamState* find_stream(cudaStream_t handle);
cudaError_t enqueue(cudaStream_t handle, Work work);
cudaError_t synchronize(Lock& lock, cudaStream_t handle);
void synchronize_device(Lock& lock);

// graphs.cpp. An error, if a capture forbids this thread to allocate, free or wait.
cudaError_t refuse_in_capture();
cudaError_t invalidate(Capture& capture, cudaError_t error);

// memory.cpp
using AllocationAt = std::pair<const std::byte* const, Allocation>;
AllocationAt* find_allocation(const void* pointer);
const AllocationAt* find_live(const void* pointer);
void* device_address(const void* pointer, const Allocation& allocation);
bool is_addressable(Bytes bytes);
// For `Work::valid`: whether the buffers that now hold `used` are still there.
std::function<bool()> still_allocated(const std::vector<Bytes>& used);
void release_freed_memory();

}  // namespace fake_gpu
