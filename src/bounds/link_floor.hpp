#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "streamlap/cuda.hpp"
#include "streamlap/detail/support/sampling.hpp"

namespace streamlap {

// One copy up beside one copy down, with nothing else to do. It overwrites `down`.
class LinkFloor {
 public:
  enum class Direction : std::uint8_t { up, down };
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  };

  // Within a `device_memory` limit (0 for none) and what is free, each direction goes in
  // back-to-back pieces. Throws `Unsupported` if they would be too small to time the link.
  LinkFloor(std::span<const std::byte> up, std::span<std::byte> down, std::size_t device_memory);

  [[nodiscard]] Microseconds sample() const;
  [[nodiscard]] const std::vector<Copy>& copies(Direction direction) const {
    return direction == Direction::up ? uploads_ : downloads_;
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
