#pragma once

#include <cstddef>

#include "streamlap/detail/timing/gate.hpp"
#include "streamlap/units.hpp"

namespace streamlap {

// What the `kernel` family needs beside a gate: a cold L2 cache, and the copy that sets its floor.
class ColdTimer {
 public:
  static constexpr std::size_t reference_bytes = 256 * mebi;
  static constexpr double reference_traffic = 2.0 * reference_bytes;  // read plus written

  ColdTimer();

  void empty_cache(cudaStream_t stream) const;
  Microseconds time_reference_copy(cudaStream_t stream);

 private:
  std::size_t flush_bytes_;
  DeviceBuffer<std::byte> memory_;
  Gate gate_;
};

}  // namespace streamlap
