#include <array>

#include "bench/default_stream_calls.hpp"
#include "bench/families.hpp"
#include "bench/probe.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

constexpr int iterations = 2;
// Long beside the slowest call's own time, which is pinning's.
constexpr Microseconds kernel_length = std::chrono::milliseconds(15);
constexpr std::size_t bytes = mebi;

struct StreamKind {
  const char* name;
  unsigned flags;
  bool per_thread;
};

struct Rig {
  Stream first;
  Stream second;
  DefaultStreamCalls calls;
  DeviceBuffer<std::byte> device{2 * bytes};
  std::vector<std::byte> pageable = std::vector<std::byte>(bytes);
  // What the call under test makes or frees. The other half of that is done outside the time.
  DeviceBuffer<std::byte> made;
  DeviceBuffer<std::byte> to_free;
  PinnedBuffer<std::byte> made_pinned;
  PinnedBuffer<std::byte> to_free_pinned;
  Owned<void*, cudaFree> made_async;

  explicit Rig(StreamKind kind)
      : first("first", kind.flags),
        second("second", kind.flags),
        calls(kind.per_thread ? per_thread_calls()
                              : DefaultStreamCalls{cudaMemset, cudaMemcpy, nullptr}) {}

  void reset() {
    made = {};
    made_pinned = {};
    made_async.reset();
    if (to_free.size() == 0) to_free = DeviceBuffer<std::byte>(bytes);
    if (to_free_pinned.size() == 0) to_free_pinned = PinnedBuffer<std::byte>(bytes);
    synchronize_device();
  }
};

void allocate_in_stream(Rig& rig) try {
  void* pointer = nullptr;
  check(cudaMallocAsync(&pointer, bytes, rig.second.get()), "cudaMallocAsync");
  rig.made_async.reset(pointer);
} catch (const CudaError& error) {
  if (error.status() != cudaErrorNotSupported) throw;
  throw Unsupported("this card or its driver has no cudaMallocAsync");
}

struct Hazard {
  const char* name;
  void (*call)(Rig&);
};

constexpr std::array hazards{
    Hazard{"none", [](Rig&) {}},
    Hazard{"malloc", [](Rig& rig) { rig.made = DeviceBuffer<std::byte>(bytes); }},
    Hazard{"malloc_async", allocate_in_stream},
    Hazard{"free", [](Rig& rig) { rig.to_free = {}; }},
    Hazard{"malloc_host", [](Rig& rig) { rig.made_pinned = PinnedBuffer<std::byte>(bytes); }},
    Hazard{"free_host", [](Rig& rig) { rig.to_free_pinned = {}; }},
    Hazard{"memset",
           [](Rig& rig) { check(rig.calls.memset(rig.device.data(), 0, bytes), "cudaMemset"); }},
    Hazard{"device_copy",
           [](Rig& rig) {
             check(rig.calls.memcpy(rig.device.data() + bytes, rig.device.data(), bytes,
                                    cudaMemcpyDeviceToDevice),
                   "cudaMemcpy");
           }},
    Hazard{"null_stream", [](Rig& rig) { empty_kernel(rig.calls.stream); }},
    Hazard{"pageable_copy", [](Rig& rig) {
             copy_async(rig.pageable.data(), rig.device.data(), bytes, cudaMemcpyDeviceToHost,
                        rig.first.get());
           }}};

Reading two_kernels_round(Rig& rig, Hazard hazard) {
  rig.reset();
  const Microseconds alone = until_idle([&] { spin(kernel_length, rig.first.get()); });
  const Microseconds both = until_idle([&] {
    spin(kernel_length, rig.first.get());
    hazard.call(rig);
    spin(kernel_length, rig.second.get());
  });
  return {.time = both, .serial = 2 * alone, .floor = alone};
}

}  // namespace

void add_hazards(Suite& suite) {
  for (const Hazard hazard : hazards) {
    for (const StreamKind kind : {StreamKind{"blocking", cudaStreamDefault, false},
                                  StreamKind{"non_blocking", cudaStreamNonBlocking, false},
                                  StreamKind{"per_thread", cudaStreamDefault, true}}) {
      add_probe<Rig>(
          suite, {"hazard", hazard.name, kind.name}, iterations,
          [=](Rig& rig) { return two_kernels_round(rig, hazard); }, kind);
    }
  }
}

}  // namespace streamlap::bench
