#include "kernels/pixel_loss/copy_plan.hpp"

#include <algorithm>
#include <bit>

namespace streamlap::kernels::loss {

CopyPlan plan_copy(const Sample& sample, const Tiling& tiling, std::uintptr_t features) {
  const TileShape& tile = tiling.tile;
  const int rows = tile.samples * static_cast<int>(sample.channels);
  const bool is_one_run = tile.pitch == tile.pixels || rows == 1;
  const auto alignment = [](std::size_t bytes) {
    return 1 << std::countr_zero(bytes | vector_bytes);
  };
  const std::size_t channel_bytes = sample.pixels * sample.value_bytes;
  const int row_bytes = tile.pixels * sample.value_bytes;
  const int max_misalignment = vector_bytes - alignment(features | channel_bytes | row_bytes);
  const int columns = vectors_touched((is_one_run ? rows : 1) * row_bytes, max_misalignment);
  const int cut_bytes = is_one_run ? vector_bytes : tile.pitch * sample.value_bytes;
  constexpr int margin = 2 * vector_bytes;  // for a run's misalignment
  return {.is_one_run = is_one_run,
          .across_runs = !is_one_run && 4 * rows > columns,
          .max_misalignment = max_misalignment,
          .period = vector_bytes / alignment(channel_bytes),
          .cuts = {std::max(tiling.shared.values_step - margin, 0) / cut_bytes,
                   ceil_div(tiling.shared.overlap_bytes() + margin, cut_bytes)},
          .columns = FastDivisor(columns),
          .cache_lines = FastDivisor(ceil_div(columns * vector_bytes, cache_line_bytes))};
}

}  // namespace streamlap::kernels::loss
