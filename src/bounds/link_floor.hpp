#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

// One upload beside one download, with nothing else to do. It overwrites `outputs`.
class LinkFloor {
 public:
  enum class Direction : std::uint8_t { h2d, d2h };
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  // Within a `device_memory` limit (0 for none) and what is free, each direction goes in
  // back-to-back pieces. Throws `Unsupported` if they would be too small to time PCIe.
  LinkFloor(std::span<const std::byte> inputs, std::span<std::byte> outputs,
            std::size_t device_memory);

  [[nodiscard]] Microseconds sample() const;
  [[nodiscard]] const std::vector<Copy>& copies(Direction direction) const {
    return direction == Direction::h2d ? uploads_ : downloads_;
  }

 private:
  DeviceBuffer<std::byte> landing_;
  DeviceBuffer<std::byte> source_;
  std::vector<Copy> uploads_;
  std::vector<Copy> downloads_;
  bool upload_is_longer_;
  Stream upload_{"floor upload"};
  Stream download_{"floor download"};
};

}  // namespace streamlap
