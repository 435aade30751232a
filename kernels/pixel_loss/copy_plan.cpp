#include "kernels/pixel_loss/copy_plan.hpp"

#include <algorithm>
#include <bit>

namespace streamlap::kernels::loss {

CopyPlan plan_copy(const Sample& sample, const Tiling& tiling, std::uintptr_t features) {
  const TileShape& tile = tiling.tile;
  const int rows = tile.samples * static_cast<int>(sample.channels);
  const bool is_one_run = tile.pitch == tile.pixels || rows == 1;
  const auto alignment = [](std::size_t bytes) {
    return 1 << std::countr_zero(bytes | chunk_bytes);
  };
  const std::size_t channel_bytes = sample.pixels * sample.value_bytes;
  const int row_bytes = tile.pixels * sample.value_bytes;
  const int most_skew = chunk_bytes - alignment(features | channel_bytes | row_bytes);
  const int columns = chunks_touched((is_one_run ? rows : 1) * row_bytes, most_skew);
  const int cut_bytes = is_one_run ? chunk_bytes : tile.pitch * sample.value_bytes;
  constexpr int margin = 2 * chunk_bytes;  // for a run's skew
  return {.is_one_run = is_one_run,
          .goes_down = !is_one_run && 4 * rows > columns,
          .most_skew = most_skew,
          .period = chunk_bytes / alignment(channel_bytes),
          .columns = columns,
          .cuts = {std::max(tiling.shared.values_step - margin, 0) / cut_bytes,
                   ceil_div(tiling.shared.common_bytes() + margin, cut_bytes)}};
}

}  // namespace streamlap::kernels::loss
