#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <cuda/cmath>

#include "kernels/sizes.hpp"
#include "streamlap/detail/cuda/device.hpp"

namespace streamlap::kernels {

inline constexpr unsigned full_mask = 0xFFFFFFFFU;

enum class Declaration : std::uint8_t { static_shared, dynamic_shared };

// One block per piece of work, up to the grid's limit. Beyond it, kernels use a grid-stride loop.
inline unsigned blocks_for(std::size_t pieces) {
  return static_cast<unsigned>(std::min<std::size_t>(pieces, INT32_MAX));
}

__host__ __device__ inline bool vector_aligned(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % vector_bytes == 0;
}

// The pointer's distance in bytes from the previous 16-byte boundary.
__device__ inline int misalignment_of(const void* pointer) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) % vector_bytes);
}

__device__ inline int lane_id() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline bool warp_any(bool condition) {
  return __any_sync(full_mask, condition ? 1 : 0) != 0;
}
// The shuffle tells the compiler that the result is warp-uniform, so a branch on it cannot diverge.
__device__ inline int warp_id() {
  return __shfl_sync(full_mask, static_cast<int>(threadIdx.x / warp_size), 0);
}
__device__ inline std::size_t grid_thread_rank() {
  return (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}
__device__ inline std::size_t grid_threads() { return std::size_t{gridDim.x} * blockDim.x; }

// Waits at one of the block's 16 named barriers for `threads` threads, in whole warps.
// `__syncthreads` uses number 0. cuda::ptx has no wrapper for this or the next.
__device__ inline void named_barrier_sync(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Arrives at a named barrier without waiting.
__device__ inline void named_barrier_arrive(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Makes a value opaque to the compiler, which then keeps it instead of recomputing it.
template <class T>
__device__ T keep_in_register(T value) {
  if constexpr (sizeof(T) == 8) {  // NOLINT(*-branch-clone): the constraints differ
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

// `pointer + step * steps`, with one 32 x 32 -> 64-bit multiplication.
template <class T>
__device__ T* offset_by(T* pointer, unsigned step, unsigned steps) {
  return pointer + (std::size_t{step} * steps);
}

__device__ inline std::byte* dynamic_shared() {
  extern __shared__ __align__(128) std::byte bytes[];
  return bytes;
}

// Shared memory by 32-bit addresses: the compiler rearranges pointer arithmetic, but not theirs.
__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
template <class T>
__device__ T* shared_pointer(unsigned address) {
  return static_cast<T*>(__cvta_shared_to_generic(address));
}

// The only difference between a workload's static and dynamic variants.
template <class Storage, Declaration declaration>
__device__ Storage& shared_storage() {
  if constexpr (declaration == Declaration::static_shared) {
    __shared__ Storage storage;
    return storage;
  } else {
    return *reinterpret_cast<Storage*>(dynamic_shared());
  }
}

template <class Storage, Declaration declaration>
inline constexpr std::size_t dynamic_bytes =  // clang-tidy takes the template argument for a cast
    declaration == Declaration::dynamic_shared ? sizeof(Storage) : 0;  // NOLINT(*-c-style-cast)

// A kernel must opt in to more than 48 KiB. Requesting the device's limit, not one launch's need,
// keeps host threads that launch different shapes from lowering each other's setting.
template <class Kernel>
void opt_in_to_max_shared_memory(Kernel* kernel) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        "cudaFuncSetAttribute");
}

}  // namespace streamlap::kernels
