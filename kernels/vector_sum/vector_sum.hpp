#pragma once

#include <cstdint>
#include <span>

#include <cuda_runtime_api.h>

#include "kernels/vector_sum/reference.hpp"

namespace streamlap::kernels {

// The three arrays are equally long, and may each begin at any element.
struct SumArrays {
  std::span<const std::uint32_t> a;
  std::span<const std::uint32_t> b;
  std::span<std::uint32_t> c;
  bool mapped = false;  // they are host memory
};

void vector_sum(const SumArrays& arrays, const Rounds& rounds, cudaStream_t stream);
void vector_sum_thrust(const SumArrays& arrays, cudaStream_t stream);

}  // namespace streamlap::kernels
