#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include <cuda/cmath>

#include "streamlap/detail/cuda/device.hpp"

namespace streamlap::kernels {

inline constexpr int warp_size = 32;
inline constexpr unsigned whole_warp = 0xFFFFFFFFU;
inline constexpr std::size_t vector_bytes = 16;

enum class Declaration : std::uint8_t { static_shared, dynamic_shared };

// CUDA 12.8 has no cuda::round_up.
template <class T>
__host__ __device__ constexpr T round_up(T value, T multiple) {
  return cuda::ceil_div(value, multiple) * multiple;
}

// One block a piece of work, up to the grid's limit. Past it, kernels stride.
inline unsigned blocks_for(std::size_t pieces) {
  return static_cast<unsigned>(std::min<std::size_t>(pieces, INT32_MAX));
}

__host__ __device__ inline bool vector_aligned(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer) % vector_bytes == 0;
}

// How many bytes past a vector's alignment this lies.
__device__ inline int skew_of(const void* pointer) {
  return static_cast<int>(reinterpret_cast<std::uintptr_t>(pointer) % vector_bytes);
}

__device__ inline int lane() { return static_cast<int>(threadIdx.x % warp_size); }
__device__ inline bool in_any_lane(bool condition) {
  return __any_sync(whole_warp, condition ? 1 : 0) != 0;
}
// The shuffle shows the compiler that a branch on this does not split the warp.
__device__ inline int warp_in_block() {
  return __shfl_sync(whole_warp, static_cast<int>(threadIdx.x / warp_size), 0);
}
__device__ inline std::size_t grid_thread() {
  return (std::size_t{blockIdx.x} * blockDim.x) + threadIdx.x;
}
__device__ inline std::size_t grid_threads() { return std::size_t{gridDim.x} * blockDim.x; }

// One of a block's 16 barriers, for `threads` threads in whole warps. `__syncthreads` takes number
// 0.
__device__ inline void sync_barrier(int number, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Counts towards such a barrier's threads, and does not wait.
__device__ inline void arrive_at_barrier(int number, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

// Hides where a value came from, so that the compiler keeps it and does not work it out again.
template <class T>
__device__ T kept_in_register(T value) {
  if constexpr (sizeof(T) == 8) {  // NOLINT(*-branch-clone): the constraints differ
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

// Both counts are 32 bits, which is cheaper than 64, but their product need not be.
template <class T>
__device__ T* advanced(T* pointer, unsigned step, unsigned steps) {
  return pointer + (std::size_t{step} * steps);
}

__device__ inline std::byte* dynamic_shared() {
  extern __shared__ __align__(128) std::byte bytes[];
  return bytes;
}

// Arithmetic on 32-bit addresses in shared memory, unlike that on pointers, stays as it is written.
__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}
template <class T>
__device__ T* at_shared_address(unsigned address) {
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

// Past 48 KiB a kernel has to opt in. Asking for the card's limit, not for one launch's need, keeps
// threads that launch different shapes from lowering each other's allowance.
template <class Kernel>
void allow_all_shared_memory(Kernel* kernel) {
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                             device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        "cudaFuncSetAttribute");
}

}  // namespace streamlap::kernels
