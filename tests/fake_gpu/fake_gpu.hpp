#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include <cuda_runtime_api.h>

// The CUDA runtime on the CPU, for programs that link this library in place of the real one.
// Device memory is host memory, and a kernel is a function. Any thread may call anything here.
namespace fake_gpu {

// When enqueued work runs. Each picks at random among what stream order and events allow.
enum class Order : std::uint8_t {
  eager,            // at once, on a thread of its own
  lazy,             // only as far as a wait or a query forces it
  launch_blocking,  // like eager, and a launch returns when its kernel has ended
};

struct Machine {
  Order order = Order::lazy;
  std::uint64_t seed = 0;
  int devices = 2;
  std::size_t device_memory = std::size_t{8} << 30U;  // of each device
  int driver_version = CUDART_VERSION;                // batched copies fail below 12080
  // Registered memory has another address on the device, and a batched copy loses the context.
  bool wsl2 = false;
  bool coherent_pageable_memory = false;   // kernels can address all host memory
  std::chrono::nanoseconds clock_tick{1};  // of events and of `clock`
  bool memory_pools = true;                // for `cudaMallocAsync`
  bool old_second_card = false;            // the program has no code for it
};

// Finishes pending work, and forgets errors, failures, calls, violations and peaks. What the
// program has allocated stays valid.
void reset(const Machine& machine = {});
[[nodiscard]] Machine machine();

struct Bytes {
  const void* begin = nullptr;
  std::size_t size = 0;
};

// Enqueues a kernel, as the call "cudaLaunchKernel". `cudaGetLastError` tells whether that worked.
// What it `touches` must be addressable from the device, and still allocated when it runs. A
// `body` that throws is a fault: the context is lost with `cudaErrorLaunchFailure`.
void launch(cudaStream_t stream, std::function<void()> body,
            const std::vector<Bytes>& touches = {});

// A kernel that spins until `ready`, while other streams go on. `ready` must not call CUDA.
void launch_when(cudaStream_t stream, std::function<bool()> ready, std::function<void()> body,
                 const std::vector<Bytes>& touches = {});

// For `launch_when`: ready once the kernel has been at the head of its stream for this long.
std::function<bool()> after(std::chrono::duration<double, std::micro> length);

// A launch that the runtime refuses, as it would a block that is too large.
void fail_launch(cudaStream_t stream, cudaError_t error = cudaErrorInvalidConfiguration);

// The error sticks: pending work is dropped, and every call returns it until `reset`.
void lose_context(cudaError_t error = cudaErrorIllegalAddress);

// Where a kernel's body finds a device pointer's bytes. They differ only under WSL2.
void* host_address(const void* device_pointer);

// Makes a context of the program's own current, with a default stream of its own, as `cuCtxCreate`
// does. `cudaSetDevice` goes back to the primary one.
void enter_new_context();

// The GPU's clock, as a kernel reads it.
std::chrono::nanoseconds clock();

// A wait that is made to fail still waits, and a release still releases: real ones fail only when
// the work and the resource are gone.
struct Failure {
  std::size_t nth = 1;  // counted from now
  std::string call;     // counts only calls of this name, unless it is empty
  cudaError_t error = cudaErrorUnknown;
  bool sticky = false;
};
void fail(const Failure& failure);
[[nodiscard]] bool failure_happened();

// Every call since `reset` that could have been made to fail, by name.
[[nodiscard]] std::vector<std::string_view> calls();
[[nodiscard]] std::size_t count_calls(std::string_view name);

struct Usage {
  std::size_t streams = 0;
  std::size_t events = 0;
  std::size_t graphs = 0;  // captured and executable
  std::size_t registrations = 0;
  std::size_t device_bytes = 0;
  std::size_t pinned_bytes = 0;

  bool operator==(const Usage&) const = default;
};
std::ostream& operator<<(std::ostream& out, const Usage& usage);

[[nodiscard]] Usage live();
[[nodiscard]] Usage peak();
[[nodiscard]] bool work_pending();

// What a real GPU might have let pass: use after free, copies out of bounds, stale handles.
[[nodiscard]] std::vector<std::string> violations();

}  // namespace fake_gpu
