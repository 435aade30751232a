#include <algorithm>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/staging/rearrange_kernel.hpp"

namespace streamlap {
namespace {

constexpr unsigned tile_threads = 256;
constexpr unsigned max_tile_blocks = 256;

// PCIe needs wide accesses, so each tile passes through shared memory. The second-level cache joins
// the scattered ones on the device.
__global__ void __launch_bounds__(tile_threads)
    rearrange_kernel(const __grid_constant__ Rearrangement slot) {
  __shared__ uint4 tile[tile_threads];
  const std::size_t tile_values = sizeof(tile) / slot.slot_bytes;
  for (std::size_t first = blockIdx.x * tile_values; first < slot.count;
       first += gridDim.x * tile_values) {
    const auto count = static_cast<unsigned>(min(tile_values, slot.count - first));
    uint4* const word =
        reinterpret_cast<uint4*>(slot.staged + (first * slot.slot_bytes)) + threadIdx.x;
    const bool has_word = threadIdx.x * sizeof(uint4) < count * slot.slot_bytes;
    if (slot.upload && has_word) tile[threadIdx.x] = __ldcv(word);
    __syncthreads();
    for (unsigned value = threadIdx.x; value < count; value += tile_threads)
      slot.move(first + value, reinterpret_cast<std::byte*>(tile) + (value * slot.slot_bytes));
    __syncthreads();
    if (!slot.upload && has_word) *word = tile[threadIdx.x];
  }
}

}  // namespace

void rearrange(const Rearrangement& slot, cudaStream_t stream) {
  const std::size_t tiles =
      (((slot.count * slot.slot_bytes) - 1) / (tile_threads * sizeof(uint4))) + 1;
  const UrgentLaunch launch(std::min<std::size_t>(tiles, max_tile_blocks), tile_threads, stream);
  check(cudaLaunchKernelEx(&launch.config, rearrange_kernel, slot),
        "launching the kernel that rearranges staged data");
}

}  // namespace streamlap
