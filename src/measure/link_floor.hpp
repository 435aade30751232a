#pragma once

#include <cstddef>
#include <span>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

// One copy up beside one copy down, with nothing else to do. It overwrites `down`.
class LinkFloor {
 public:
  // Within a `device_memory` limit (0 for none), each direction goes in back-to-back pieces.
  LinkFloor(std::span<const std::byte> up, std::span<std::byte> down, std::size_t device_memory);

  [[nodiscard]] Microseconds sample() const;

 private:
  std::span<const std::byte> up_;
  std::span<std::byte> down_;
  DeviceBuffer<std::byte> landing_;
  DeviceBuffer<std::byte> source_;
  Stream upload_{"floor upload"};
  Stream download_{"floor download"};
};

}  // namespace streamlap
