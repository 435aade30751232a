#pragma once

#include <cmath>

#include "kernels/box_filter/band.hpp"
#include "kernels/box_filter/cells.cuh"

// How the filters for any radius turn their windows' sums into pixels, and store those.
namespace streamlap::kernels::box {

inline int area_of(const BoxBand& band) {
  return ((2 * band.radius) + 1) * ((2 * band.radius) + 1);
}

// A sum's exact quotient, for the areas up to `largest_area`.
struct FloatDivisor {
  // Up to here 255 times the reciprocal's error, which is below 2^-23, is less than 1 / area.
  static constexpr int largest_area = 1 << 15;
  float reciprocal;  // rounded up

  explicit FloatDivisor(int area) : reciprocal(1.0F / static_cast<float>(area)) {
    if (double{reciprocal} * area < 1) reciprocal = std::nextafter(reciprocal, 1.0F);
  }

  // Read as a float, an integer below 2^24 is that many of the smallest step. So a product that is
  // rounded towards zero has the quotient as its bits, with no conversion either way.
  __device__ std::uint32_t quotient(std::uint32_t sum) const {
    std::uint32_t bits = 0;
    asm("mul.rz.f32 %0, %1, %2;" : "=r"(bits) : "r"(sum), "f"(reciprocal));
    return bits;
  }
};

// The same for any area below 2^24.
struct IntegerDivisor {
  std::uint64_t reciprocal;  // of 2^56, rounded up

  explicit IntegerDivisor(int area)
      : reciprocal(cuda::ceil_div(std::uint64_t{1} << 56U, static_cast<std::uint64_t>(area))) {}
  __device__ std::uint32_t quotient(std::uint32_t sum) const { return (sum * reciprocal) >> 56U; }
};

__device__ inline std::uint32_t packed(std::uint32_t first, std::uint32_t second,
                                       std::uint32_t third, std::uint32_t fourth) {
  return __byte_perm(first + (second << 8U), third + (fourth << 8U), 0x5410);
}

// Writes pixels [begin, end) of a warp's rows; `begin` is at a cell's start. Off alignment, a
// thread stores the aligned cell that begins among its left neighbour's pixels, and one of the
// loose pixels at the two ends.
class RowWriter {
 public:
  __device__ RowWriter(int begin, int end, uint4* staged)
      : staged_(staged),
        own_(lane_id() * cell),
        loose_(lane_id() < cell ? begin + lane_id() : end + cell - 1 - lane_id()),
        ragged_(end % cell),
        least_skew_(own_ + cell - end),
        most_skew_(own_ - begin) {
    if (loose_ < begin || loose_ >= end) loose_ = -1;
  }

  // With `is_staged`, the warp's pixels are in shared memory already.
  template <bool is_staged>
  __device__ void write(std::uint8_t* to, uint4 pixels) const {
    const int skew = misalignment_of(to);
    if ((skew | ragged_) != 0) {
      if constexpr (!is_staged) {
        staged_[lane_id()] = pixels;
        __syncwarp();
      }
      const int loose_count = (lane_id() < cell ? -skew : ragged_ + skew) & (cell - 1);
      if (loose_ >= 0 && lane_id() % cell < loose_count)
        to[loose_] = reinterpret_cast<const std::uint8_t*>(staged_)[loose_];
      if (skew != 0) pixels = straddling(staged_[max(lane_id() - 1, 0)], pixels, cell - skew);
    }
    if (skew >= least_skew_ && skew <= most_skew_) {
      *reinterpret_cast<uint4*>(to + (own_ - skew)) = pixels;
    }
  }

 private:
  uint4* staged_;
  int own_;
  int loose_;
  int ragged_;
  // For which this thread's aligned cell lies within the pixels.
  int least_skew_;
  int most_skew_;
};

}  // namespace streamlap::kernels::box
