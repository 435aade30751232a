#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "streamlap/cuda.hpp"

struct CUctx_st;

// What only the driver API offers. It is reached through the runtime, so programs need not link the
// driver's library.
namespace streamlap {

// What CUDA knows of the memory at an address.
struct Allocation {
  cudaMemoryType type = cudaMemoryTypeUnregistered;
  int device = 0;
  // Kernels can use the host's address. Under WSL2 they cannot, for registered memory.
  bool addressable = false;
  const std::byte* end = nullptr;  // of the allocation or the registered range
  unsigned long long id = 0;       // tells it from a later one at the same address

  [[nodiscard]] bool holds(const std::byte* first, std::size_t bytes) const {
    return std::cmp_less_equal(bytes, end - first);
  }
};
Allocation allocation_at(const void* pointer);

// Stream memory operations on a word of pinned memory. They take no multiprocessor.
void enqueue_wait_for(const std::uint64_t& word, std::uint64_t at_least, cudaStream_t stream);
void enqueue_store(std::uint64_t& word, std::uint64_t value, cudaStream_t stream);

// Null on a thread that has not used CUDA yet.
using Context = CUctx_st*;
Context current_context();
void use_context(Context context);

}  // namespace streamlap
