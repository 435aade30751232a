#pragma once

#include <algorithm>
#include <array>
#include <cstddef>

#include "kernels/pixel_loss/cost_constants.hpp"
#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// The model spreads a launch's ramp-up and tail over a batch of this size.
inline constexpr std::size_t usual_bytes_per_multiprocessor = 1280 << 10;

// A value for each of `cost_constants`, in their order.
using CostValues = std::array<double, cost_constants.size()>;
inline constexpr CostValues fitted_values = [] {
  CostValues values{};
  std::ranges::transform(cost_constants, values.begin(), &CostConstant::value);
  return values;
}();

// The degree of the bank conflict when the first warp reads the tile from shared memory.
int bank_conflicts(const TileShape& tile, const Sample& sample);

// The predicted clocks per byte of features. It is good only for ranking one sample's tilings.
double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip,
               const CostValues& values = fitted_values);

}  // namespace streamlap::kernels::loss
