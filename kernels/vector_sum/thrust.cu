#include <cuda/std/functional>
#include <thrust/execution_policy.h>
#include <thrust/transform.h>

#include "kernels/vector_sum/vector_sum.hpp"

namespace streamlap::kernels {

void vector_sum_thrust(const SumArrays& arrays, cudaStream_t stream) {
  const auto& [a, b, c, mapped] = arrays;
  thrust::transform(thrust::cuda::par_nosync.on(stream), a.data(), a.data() + a.size(), b.data(),
                    c.data(), cuda::std::plus<std::uint32_t>{});
}

}  // namespace streamlap::kernels
