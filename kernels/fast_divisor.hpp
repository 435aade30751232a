#pragma once

#include <bit>
#include <cstdint>

#include "kernels/sizes.hpp"

namespace streamlap::kernels {

// Division by multiplication, for dividends below 2^31. The host makes it, and kernels use it.
class FastDivisor {
 public:
  explicit FastDivisor(int divisor)
      : divisor_(divisor),
        shift_(static_cast<int>(std::bit_width(static_cast<unsigned>(divisor - 1)))),
        multiplier_(ceil_div(std::uint64_t{1} << (31 + shift_), divisor)) {}

  [[nodiscard]] constexpr int value() const { return divisor_; }

#ifdef __CUDACC__
  struct Result {
    int quotient;
    int remainder;
  };
  __device__ Result divmod(int dividend) const {
    const auto quotient = static_cast<int>(__umulhi(2U * dividend, multiplier_) >> shift_);
    return {quotient, dividend - (quotient * divisor_)};
  }
#endif

 private:
  int divisor_;
  int shift_;
  unsigned multiplier_;
};

}  // namespace streamlap::kernels
