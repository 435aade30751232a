// Stands in for the .cu files of streamlap::core.
#include "streamlap/detail/cuda/kernels.hpp"

#include <cstring>

#include "streamlap/cuda.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {

using fake_gpu::host_address;

void spin(Microseconds length, cudaStream_t stream) {
  fake_gpu::launch_when(stream, fake_gpu::after(length), [] {});
  check_launch("spin");
}

void kernel_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  fake_gpu::launch(stream,
                   [=] { std::memcpy(host_address(to), host_address(from), bytes / 16 * 16); },
                   {{to, bytes}, {from, bytes}});
  check_launch("copy_kernel");
}

}  // namespace streamlap
