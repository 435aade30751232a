// What the shared tests need of a real GPU.
#include "tests/gpu/backend.hpp"
#include "tests/gpu/test_kernels.hpp"

namespace streamlap::testing {
namespace {

template <class Kernel>
__global__ void for_each_thread(Kernel kernel, std::size_t threads) {
  const std::size_t thread = (blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x;
  if (thread < threads) kernel(thread);
}

void launch(const auto& kernel, cudaStream_t stream, unsigned block = 128) {
  const auto blocks = static_cast<unsigned>((kernel.threads() / block) + 1);
  for_each_thread<<<blocks, block, 0, stream>>>(kernel, kernel.threads());
}

}  // namespace

void enqueue(const Blend& kernel, cudaStream_t stream) { launch(kernel, stream); }
void enqueue(const KeepMultiples& kernel, cudaStream_t stream) { launch(kernel, stream); }
void enqueue(const Shift& kernel, cudaStream_t stream) { launch(kernel, stream); }
void enqueue_too_large_a_block(cudaStream_t stream) { launch(Shift{}, stream, 4096); }

void begin_test() {}
std::string faults_of_test() { return {}; }

std::size_t resources_held() {
  std::size_t free = 0;
  std::size_t total = 0;
  cudaMemGetInfo(&free, &total);
  return total - free;
}

}  // namespace streamlap::testing
