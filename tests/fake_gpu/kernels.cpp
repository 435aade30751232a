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
#include "streamlap/detail/staging/rearrange_kernel.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {

using fake_gpu::host_address;

namespace {

void widen_slot(const SlotOrder& order, const Lanes& lanes) {
  const std::size_t words = order.bytes / sizeof(lanes.base);
  const auto* plane = reinterpret_cast<const std::uint16_t*>(order.from);
  for (unsigned lane = 0; lane < Lanes::count; ++lane) {
    const auto same = static_cast<std::uint16_t>(lanes.base >> (16 * lane));
    for (std::size_t word = 0; word < words; ++word) {
      reinterpret_cast<std::uint16_t*>(order.to)[(word * Lanes::count) + lane] =
          lanes.varies(lane) ? *plane++ : same;
    }
  }
}

}  // namespace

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

void rearrange(const Rearrangement& slot, cudaStream_t stream) {
  const auto body = [slot] {
    Rearrangement on_host = slot;
    on_host.device = static_cast<std::byte*>(host_address(slot.device));
    for (std::size_t value = 0; value < slot.count; ++value)
      on_host.move(value, slot.staged + (value * slot.slot_bytes));
  };
  std::size_t bytes =
      slot.slot_type == slot.device_type ? slot.slot_bytes : size_of(slot.device_type);
  for (const auto& axis : std::span(slot.axes, slot.rank)) bytes *= axis.length;
  fake_gpu::launch(stream, body,
                   {{slot.device, bytes}, {slot.staged, slot.count * slot.slot_bytes}});
  check_launch("rearrange");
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
          if (order.narrows && signals.lanes.is_narrow()) {
            widen_slot(order, signals.lanes);
          } else {
            std::memcpy(order.to, order.from, order.bytes);
          }
          std::atomic_ref(signals.done) = order.done_value;
        },
        {{order.to, order.bytes}, {order.from, order.bytes}});
    check_launch("carry_by_kernel");
  }
}

}  // namespace streamlap
