#pragma once

#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// The degree of the bank conflict when the first warp reads the tile from shared memory.
int bank_conflicts(const TileShape& tile, const Sample& sample);

// A prediction of the clocks for a byte of features, good only for ranking one sample's tilings.
double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip);

}  // namespace streamlap::kernels::loss
