#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "streamlap/detail/execute/resources.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/detail/verify/verified_digests.hpp"
#include "streamlap/verified_workload.hpp"

namespace streamlap {

// NaN as a float or a double.
inline constexpr std::byte poison_byte{0xFF};

// A workload with its inputs filled in, in pinned memory and, once asked for, in pageable memory.
class Problem {
 public:
  static std::size_t bytes_for(const Shape& shape);
  // `verified`, if given, must outlive it.
  Problem(std::unique_ptr<VerifiedWorkload> workload, std::span<std::byte> pinned,
          VerifiedDigests* verified = nullptr);

  [[nodiscard]] VerifiedWorkload& workload() const { return *workload_; }
  [[nodiscard]] const Shape& shape() const { return shape_; }
  HostArrays arrays(Memory memory);

  // All that goes up, and all that comes down, each as one run of pinned memory.
  [[nodiscard]] std::span<const std::byte> uploads() const {
    return pinned_.first(bytes_up(shape_));
  }
  [[nodiscard]] std::span<std::byte> downloads() const {
    return pinned_.subspan(downloads_start_, bytes_down(shape_));
  }

  // Gives the in-out arrays their inputs back.
  void restore(Memory memory);
  // Overwrites whatever could let an earlier run's results pass for the next one's.
  void poison(Memory memory, const Resources& resources);
  void verify(const HostArrays& entries) const;

 private:
  std::span<std::byte> array_in(Memory memory, std::size_t index);

  std::unique_ptr<VerifiedWorkload> workload_;
  Shape shape_;
  std::span<std::byte> pinned_;
  VerifiedDigests* verified_;
  std::unique_ptr<std::byte[]> pageable_;
  std::vector<std::size_t> starts_;
  std::size_t downloads_start_ = 0;
  std::vector<std::vector<std::byte>> originals_;
  HostArrays inputs_;
};

}  // namespace streamlap
