#pragma once

#include <string>

#include <fmt/format.h>

#include "kernels/pixel_loss/tiling.hpp"

namespace streamlap::kernels::loss {

// Identifies one of a sample's tilings in a recording.
inline std::string tiling_name(const Tiling& tiling) {
  const TileShape& tile = tiling.tile;
  return fmt::format("samples:{}/pixels:{}/pitch:{}/rows:{}/groups:{}x{}/blocks:{}/tiles:{}{}{}",
                     tile.samples, tile.pixels, tile.pitch, tile.rows, tile.groups,
                     1 << tile.log_group_lanes, tiling.blocks_per_sample, tiling.tiles_per_block,
                     tiling.looks_ahead ? "/look_ahead" : "",
                     tiling.staged_store ? "/staged_store" : "");
}

}  // namespace streamlap::kernels::loss
