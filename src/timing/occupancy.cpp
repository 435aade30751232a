#include "streamlap/detail/timing/occupancy.hpp"

#include <cuda_occupancy.h>

#include "streamlap/detail/cuda/device.hpp"

namespace streamlap {

// The runtime's own calculator wants the kernel's address, which a library's kernels do not give.
std::optional<double> theoretical_occupancy(const KernelResources& kernel) {
  const cudaDeviceProp device = device_properties();
  const cudaOccDeviceProp properties(device);
  const cudaOccDeviceState state;
  cudaOccFuncAttributes attributes;
  attributes.maxThreadsPerBlock = kernel.block_threads;
  attributes.numRegs = kernel.registers;
  attributes.sharedSizeBytes = kernel.shared_static_bytes;
  attributes.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  attributes.maxDynamicSharedSizeBytes = kernel.shared_dynamic_bytes;
  attributes.numBlockBarriers = 1;

  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &attributes, &state,
                                              kernel.block_threads,
                                              kernel.shared_dynamic_bytes) != CUDA_OCC_SUCCESS) {
    return std::nullopt;
  }
  return static_cast<double>(result.activeBlocksPerMultiprocessor) * kernel.block_threads /
         device.maxThreadsPerMultiProcessor;
}

}  // namespace streamlap
