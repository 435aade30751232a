// Stands in for the .cu files of streamlap::core.
#include "streamlap/detail/cuda/kernels.hpp"

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstring>
#include <span>
#include <stdexcept>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/staging/carrier_kernel.hpp"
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

// A launch for each slot, so that other work runs while one waits.
void carry_by_kernel(const CarriedSlots& slots, cudaStream_t stream) {
  for (unsigned slot = 0; slot < slots.count; ++slot) {
    SlotSignals& signals = slots.signals[(slots.first + slot) % slots.capacity];
    const SlotOrder order = signals.order;
    fake_gpu::launch_when(
        stream,
        [order] {
          return std::atomic_ref(*const_cast<std::uint64_t*>(order.ready)) >= order.ready_value;
        },
        [order, &signals] {
          const auto skew =
              std::bit_cast<std::uintptr_t>(order.to) - std::bit_cast<std::uintptr_t>(order.from);
          if (skew % sizeof(uint4) != 0) throw std::runtime_error("misaligned address");
          std::memcpy(order.to, order.from, order.bytes);
          std::atomic_ref(signals.done) = order.done_value;
        },
        {{order.to, order.bytes}, {order.from, order.bytes}});
    check_launch("carry_by_kernel");
  }
}

}  // namespace streamlap
