#pragma once

#include <cstddef>

#include "streamlap/detail/verify/problem.hpp"

// What a pipeline is judged against. Each case takes its own, so that no row depends on another.
namespace streamlap {

// The workload's kernels on resident data, between gated events.
Microseconds kernel_alone_time(Problem& problem, std::size_t device_memory);

// The same in several chunks on as many streams, where kernels that do not fill the chip, or that
// wait for the host, run beside each other. Empty if the problem does not fit `device_memory`.
std::optional<Microseconds> concurrent_kernels_time(Problem& problem, std::size_t device_memory);

// One stream and one chunk. Mapped memory is pinned memory, and its serial case copies it.
Microseconds serial_time(Problem& problem, Memory memory, std::size_t device_memory,
                         std::size_t pinned_memory = default_pinned_memory);

}  // namespace streamlap
