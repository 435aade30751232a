#include <algorithm>

#include <cuda/atomic>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/staging/carrier_kernel.hpp"

namespace streamlap {
namespace {

constexpr unsigned threads = 512;
// Reads wait for PCIe, so an upload needs more of them in flight. With fewer blocks, a download's
// first slots can be drained sooner.
constexpr unsigned upload_blocks = 32;
constexpr unsigned download_blocks = 16;
constexpr unsigned words_per_thread = 4;
constexpr std::size_t line_bytes = 128;

using Signal = cuda::atomic_ref<std::uint64_t, cuda::thread_scope_system>;

// Each is back at 0 when its launch ends.
__device__ unsigned next_slot[carrier_counters];

// `__ldcv`, since an earlier slot at the same address may still be in a cache.
__device__ void copy_slot(std::byte* to, const std::byte* from, std::size_t bytes) {
  const std::size_t head = min(bytes, -reinterpret_cast<std::uintptr_t>(to) % line_bytes);
  const std::size_t count = (bytes - head) / sizeof(uint4);
  const auto* source = reinterpret_cast<const uint4*>(from + head);
  for (std::size_t first = threadIdx.x; first < count; first += threads * words_per_thread) {
    uint4 words[words_per_thread];
#pragma unroll
    for (unsigned word = 0; word < words_per_thread; ++word) {
      if (first + (word * threads) < count) words[word] = __ldcv(source + first + (word * threads));
    }
#pragma unroll
    for (unsigned word = 0; word < words_per_thread; ++word) {
      if (first + (word * threads) < count)
        reinterpret_cast<uint4*>(to + head)[first + (word * threads)] = words[word];
    }
  }
  const std::size_t edge = threadIdx.x + (threadIdx.x < head ? 0 : count * sizeof(uint4));
  if (edge < bytes)
    to[edge] = std::byte{__ldcv(reinterpret_cast<const unsigned char*>(from) + edge)};
}

// Each thread puts eight words together at a time, from one load of each plane.
__device__ void widen_slot(std::byte* to, const std::byte* from, std::size_t bytes,
                           const Lanes& lanes) {
  constexpr unsigned group = sizeof(uint4) / sizeof(std::uint16_t);
  const std::size_t groups = bytes / sizeof(std::uint64_t) / group;
  for (std::size_t index = threadIdx.x; index < groups; index += threads) {
    uint4 planes[Lanes::count];
    const uint4* source = reinterpret_cast<const uint4*>(from) + index;
#pragma unroll
    for (unsigned lane = 0; lane < Lanes::count; ++lane) {
      const unsigned same = static_cast<std::uint16_t>(lanes.base >> (16 * lane)) * 0x10001U;
      planes[lane] = lanes.varies(lane) ? __ldcv(source) : uint4{same, same, same, same};
      if (lanes.varies(lane)) source += groups;
    }
    uint4* words = reinterpret_cast<uint4*>(to) + (index * Lanes::count);
    const auto two_words = [&](unsigned uint4::* part) {
      constexpr unsigned lows = 0x5410;
      constexpr unsigned highs = 0x7632;
      return uint4{__byte_perm(planes[0].*part, planes[1].*part, lows),
                   __byte_perm(planes[2].*part, planes[3].*part, lows),
                   __byte_perm(planes[0].*part, planes[1].*part, highs),
                   __byte_perm(planes[2].*part, planes[3].*part, highs)};
    };
    words[0] = two_words(&uint4::x);
    words[1] = two_words(&uint4::y);
    words[2] = two_words(&uint4::z);
    words[3] = two_words(&uint4::w);
  }
}

// Blocks take slots in order as they come free, so none waits for one that is not resident.
__device__ __forceinline__ void carry(const CarriedSlots& slots) {
  constexpr unsigned order_words = offsetof(SlotSignals, filled) / sizeof(uint4);
  __shared__ uint4 order[order_words];
  __shared__ unsigned taken;
  __shared__ uint4 lanes;
  while (true) {
    if (threadIdx.x == 0) taken = atomicInc(&next_slot[slots.counter], slots.count + gridDim.x - 1);
    __syncthreads();
    if (taken >= slots.count) return;
    SlotSignals& signals = slots.signals[(slots.first + taken) % slots.capacity];
    // One read across PCIe fetches the whole line.
    if (threadIdx.x < order_words)
      order[threadIdx.x] = __ldcv(reinterpret_cast<const uint4*>(&signals) + threadIdx.x);
    __syncthreads();
    const auto& slot = *reinterpret_cast<const SlotOrder*>(order);
    if (threadIdx.x == 0 && slot.ready_value != 0) {
      const Signal ready(*const_cast<std::uint64_t*>(slot.ready));
      const std::uint64_t wanted = slot.ready_value;
      while (ready.load(cuda::memory_order_acquire) < wanted) __nanosleep(100);
      if (slot.narrows) lanes = __ldcv(reinterpret_cast<const uint4*>(&signals.lanes));
    }
    __syncthreads();
    if (const auto& found = *reinterpret_cast<const Lanes*>(&lanes);
        slot.narrows && found.is_narrow()) {
      widen_slot(slot.to, slot.from, slot.bytes, found);
    } else {
      copy_slot(slot.to, slot.from, slot.bytes);
    }
    __syncthreads();
    if (threadIdx.x == 0) Signal(signals.done).store(slot.done_value, cuda::memory_order_release);
  }
}

// A trace knows these by their names.
__global__ void __launch_bounds__(threads) upload_kernel(const CarriedSlots slots) { carry(slots); }
__global__ void __launch_bounds__(threads) download_kernel(const CarriedSlots slots) {
  carry(slots);
}

}  // namespace

void carry_by_kernel(const CarriedSlots& slots, cudaStream_t stream) {
  const UrgentLaunch launch(
      std::min<unsigned>(slots.count, slots.upload ? upload_blocks : download_blocks), threads,
      stream);
  check(cudaLaunchKernelEx(&launch.config, slots.upload ? upload_kernel : download_kernel, slots),
        "launching the kernel that carries staged data");
}

}  // namespace streamlap
