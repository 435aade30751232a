#pragma once

#include <cstdint>

#include <cuda_runtime_api.h>

#include "streamlap/detail/staging/slot_signals.hpp"

namespace streamlap {

// Slots whose signals are `signals[(first + i) % capacity]`, for i below `count`.
struct CarriedSlots {
  SlotSignals* signals = nullptr;
  unsigned capacity = 0;
  unsigned first = 0;
  unsigned count = 0;
  // Launches that can be on the GPU together have different ones, below `carrier_counters`.
  unsigned counter = 0;
  bool upload = false;  // only picks the kernel's name, by which a trace tells the direction
};

inline constexpr unsigned carrier_counters = 512;

// One launch makes all the slots' copies, each when it is ready. The two ends of a copy have the
// same address modulo 16.
void carry_by_kernel(const CarriedSlots& slots, cudaStream_t stream);

}  // namespace streamlap
