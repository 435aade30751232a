// Stands in for the .cu files of streamlap::harness, and for CUPTI.
#include <atomic>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/timing/kernels.hpp"
#include "streamlap/detail/timing/tracer.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {

void hold_until_opened(GateFlags* flags, Microseconds timeout, cudaStream_t stream) {
  const auto opened = [flags] { return std::atomic_ref(flags->opened) != 0; };
  fake_gpu::launch_when(
      stream, [opened, expired = fake_gpu::after(timeout)] { return opened() || expired(); },
      [=] { std::atomic_ref(flags->timed_out) = opened() ? 0 : 1; }, {{flags, sizeof(*flags)}});
  check_launch("gate");
}

void read_clock_tick(std::uint64_t* tick_ns, cudaStream_t stream) {
  fake_gpu::launch(stream, [=] { *tick_ns = fake_gpu::machine().clock_tick.count(); },
                   {{tick_ns, sizeof(*tick_ns)}});
  check_launch("reading the clock's tick");
}

void read_zeros(void* zeros, std::size_t bytes, cudaStream_t stream) {
  fake_gpu::launch(stream, [] {}, {{zeros, bytes}});
  check_launch("emptying the L2 cache");
}

std::vector<Trace> trace_passes(std::size_t /*passes*/, const std::function<void()>& /*work*/) {
  throw TracingUnavailable("the fake GPU has no CUPTI");
}

}  // namespace streamlap
