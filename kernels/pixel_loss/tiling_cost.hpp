#pragma once

#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// The most values that a tile's first warp reads from one bank of shared memory at once.
int bank_conflicts(const TileShape& tile, const Sample& sample);

// A prediction of the clocks for a byte of features, good only for ranking one sample's tilings.
double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip);

}  // namespace streamlap::kernels::loss
