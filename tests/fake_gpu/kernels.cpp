// Stands in for the .cu files of streamlap::core.
#include "streamlap/detail/cuda/kernels.hpp"

#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>

#include "streamlap/cuda.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {

using fake_gpu::host_address;

void spin(Microseconds length, cudaStream_t stream) {
  fake_gpu::launch_when(stream, fake_gpu::after(length), [] {});
  check_launch("spin");
}

void kernel_copy(void* to, const void* from, std::size_t bytes, cudaStream_t stream) {
  constexpr std::size_t word = sizeof(uint4);
  const auto body = [=] {
    const auto ends = std::bit_cast<std::uintptr_t>(to) | std::bit_cast<std::uintptr_t>(from);
    if (ends % word != 0) throw std::runtime_error("misaligned address");
    std::memcpy(host_address(to), host_address(from), bytes / word * word);
  };
  fake_gpu::launch(stream, body, {{to, bytes}, {from, bytes}});
  check_launch("copy_kernel");
}

void move_by_kernel(const Moves& moves, cudaStream_t stream) {
  std::vector<fake_gpu::Bytes> touched;
  for (const auto& [to, from, bytes] : std::span(moves.parts, moves.count)) {
    touched.insert(touched.end(), {{to, bytes}, {from, bytes}});
  }
  fake_gpu::launch(
      stream,
      [moves] {
        for (const auto& [to, from, bytes] : std::span(moves.parts, moves.count)) {
          std::memcpy(host_address(to), host_address(from), bytes);
        }
      },
      touched);
  check_launch("move_by_kernel");
}

}  // namespace streamlap
