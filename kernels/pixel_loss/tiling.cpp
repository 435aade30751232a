#include "kernels/pixel_loss/tiling.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "kernels/pixel_loss/tiling_cost.hpp"

namespace streamlap::kernels {

std::string_view name_of(LossPath path) {
  constexpr std::array names{"one tile a sample", "on chip", "on chip, fixed tiles", "walk back",
                             "two passes"};
  return names.at(static_cast<std::size_t>(path));
}

namespace loss {
namespace {

constexpr int max_channels = consumer_threads * row_counts.back();

// This bounds the global workspace on any chip.
int max_blocks_for(std::size_t channels, std::size_t pixels, int value_bytes) {
  return static_cast<int>(std::min<std::size_t>(max_blocks_per_sample,
                                                ceil_div(channels * pixels * value_bytes, 16384)));
}

WorkspaceLayout workspace_for(int rows, int blocks_per_sample, int reducing_threads) {
  if (blocks_per_sample == 1) return {};
  WorkspaceLayout workspace;
  workspace.readers = ceil_div(blocks_per_sample, reads_per_thread(reducing_threads));
  workspace.reduce_scatter = rows * workspace.readers > reducing_threads;
  const int share = ceil_div(rows, blocks_per_sample);
  const int scattered =
      reducing_threads == consumer_threads ? round_up(share, strip_rows) : std::max(share, 4);
  workspace.rows_per_block = workspace.reduce_scatter ? std::min(scattered, rows) : rows;
  workspace.loss_entries = round_up(blocks_per_sample, strip_rows);
  workspace.totals = blocks_per_sample * round_up(rows, strip_rows);
  workspace.buffer_entries = workspace.totals + round_up(rows, strip_rows);
  return workspace;
}

class Planner {
 public:
  Planner(const Sample& sample, const Chip& chip)
      : sample_(sample),
        chip_(chip),
        channels_(static_cast<int>(sample.channels)),
        pixels_(static_cast<int>(sample.pixels)),
        max_blocks_(
            chip.cooperative_launch
                ? std::min(chip.multiprocessors,
                           max_blocks_for(sample.channels, sample.pixels, sample.value_bytes))
                : 1) {}

  std::vector<Tiling> candidates() && {
    int fewest_bands = consumer_threads + 1;
    for (const int rows : row_counts) {
      const int bands = ceil_div(channels_, rows);
      if (bands >= fewest_bands || (bands > 1 && !can_share_channels(rows))) continue;
      fewest_bands = bands;
      for (int log = 0; (1 << log) <= std::min(warp_size, consumer_threads / bands); ++log) {
        const TileShape tile{.rows = rows, .bands = bands, .log_group_lanes = log};
        try_whole_samples(tile);
        try_split_samples(tile);
      }
    }
    const auto walks = [](const Tiling& tiling) { return tiling.tiles_per_block > 1; };
    if (!std::ranges::all_of(candidates_, walks)) std::erase_if(candidates_, walks);
    return std::move(candidates_);
  }

 private:
  // This and the next shrink the tile until its stages no longer overlap.
  void try_whole_samples(TileShape tile) {
    tile.pixels = pixels_;
    for (int pixels_per_thread = max_pixels_for(tile.rows, sample_.value_bytes);
         pixels_per_thread > 0; --pixels_per_thread) {
      const int groups = ceil_div(pixels_, pixels_per_thread << tile.log_group_lanes);
      if (std::exchange(tile.groups, groups) == groups) continue;
      if (tile.band_threads() > consumer_threads / tile.bands) return;
      for (tile.samples = consumer_threads / tile.bands / tile.band_threads(); tile.samples > 0;
           tile.samples -= ceil_div(tile.samples, 16)) {
        const int stages = add({.tile = tile});
        if (stages > 1 && sample_.with_gradient) add({.tile = tile, .staged_store = true});
        if (stages > 1) break;
        if (stages == 1) tile.samples -= tile.samples / 8;
      }
    }
  }

  void try_split_samples(TileShape tile) {
    tile.groups = (consumer_threads / tile.bands) >> tile.log_group_lanes;
    int last_width = 0;
    for (int widest = tile.band_threads() * max_pixels_for(tile.rows, sample_.value_bytes);
         widest > 0; widest -= ceil_div(widest, 16)) {
      const int tiles = ceil_div(pixels_, widest);
      if (tiles == 1) continue;
      Tiling tiling = cut(tile, widest, ceil_div(tiles, max_blocks_));
      if (std::exchange(last_width, tiling.tile.pixels) == tiling.tile.pixels) continue;
      const int stages = add(tiling);
      tiling.looks_ahead = true;
      if (tiling.tiles_per_block == 1) add(tiling);
      if (stages > 2) return;
      if (stages >= 1) widest -= widest / 8;
    }
  }

  [[nodiscard]] Tiling cut(TileShape tile, int widest, int tiles_per_block) const {
    const int min_blocks = ceil_div(ceil_div(pixels_, widest), tiles_per_block);
    // Spread a sample over as many blocks as still leave the same number of samples in flight.
    const int blocks_per_sample =
        std::min(chip_.multiprocessors / (chip_.multiprocessors / min_blocks), max_blocks_);
    tile.pixels = ceil_div(ceil_div(pixels_, blocks_per_sample), tiles_per_block);
    // Whole cache lines or sectors, where that widens the tile by little.
    for (const int multiple : {32, 8, 4}) {
      const int rounded = round_up(tile.pixels, multiple);
      if (rounded > std::min({widest, tile.pixels + (tile.pixels / 16), pixels_ - 1})) continue;
      tile.pixels = rounded;
      break;
    }
    return {.tile = tile,
            .blocks_per_sample = ceil_div(ceil_div(pixels_, tile.pixels), tiles_per_block),
            .tiles_per_block = tiles_per_block};
  }

  // Returns how many whole tiles fit.
  int add(Tiling tiling) {
    choose_pitch(tiling.tile);
    tiling.workspace =
        workspace_for(tiling.tile.entries(), tiling.blocks_per_sample, tiling.reducing_threads());
    lay_out(tiling);
    if (tiling.stages == 0) return 0;
    tiling.blocks = chip_.multiprocessors - (chip_.multiprocessors % tiling.blocks_per_sample);
    tiling.path = tiling.tiles_per_block > 1 ? LossPath::walk_back : LossPath::on_chip;
    if (tiling.tile.pixels == pixels_) tiling.path = LossPath::one_tile;
    candidates_.push_back(tiling);
    return tiling.shared.overlap_bytes() > 0 ? 1 : tiling.stages;
  }

  void choose_pitch(TileShape& tile) const {
    const int vector_values = vector_bytes / sample_.value_bytes;
    // A row's first and last vectors reach past it, and must not overlap the next row's.
    int min_pitch = round_up(tile.pixels + vector_values - 1, vector_values);
    min_pitch += (((pixels_ - min_pitch) % vector_values) + vector_values) % vector_values;
    tile.pitch = tile.pixels == pixels_ ? pixels_ : min_pitch;
    const auto cost = [&](const TileShape& shape) {
      return (3 + bank_conflicts(shape, sample_)) * shape.pitch;
    };
    for (TileShape padded = tile; const int vectors : {0, 1, 2, 3, 4}) {
      padded.pitch = min_pitch + (vectors * vector_values);
      if (cost(padded) < cost(tile)) tile = padded;
    }
  }

  void lay_out(Tiling& tiling) const {
    const TileShape& tile = tiling.tile;
    const int value_bytes = sample_.value_bytes;
    const int pixels_per_thread = tile.pixels_per_thread(value_bytes);
    const int table_bytes = tile.samples * tile.entries() * 2 * value_bytes;
    SharedLayout& shared = tiling.shared;
    int allocated = SharedLayout::barrier_bytes;
    const auto allocate = [&](int bytes) {
      return std::exchange(allocated, allocated + round_up(bytes, cache_line_bytes));
    };
    shared.group_sums = allocate(tile.groups * table_bytes);
    shared.totals[0] = allocate(table_bytes);
    shared.totals[1] = tiling.looks_ahead ? allocate(table_bytes) : shared.totals[0];
    shared.active_totals = allocate(sample_.with_gradient ? table_bytes : 0);
    shared.losses = allocate(consumer_threads * 2 * value_bytes);
    shared.centre_hinges = allocate(tile.samples * value_bytes);
    const int packs = tile.bands > 1 ? ceil_div(pixels_per_thread * value_bytes, vector_bytes) : 0;
    shared.distances = allocate(packs * distances_pitch * vector_bytes);
    const WorkspaceLayout& workspace = tiling.workspace;
    shared.reader_sums = allocate(
        workspace.readers > 1 ? workspace.readers * workspace.rows_per_block * 2 * value_bytes : 0);
    shared.headers = allocated;
    lay_out_stages(tiling);
  }

  void lay_out_stages(Tiling& tiling) const {
    const TileShape& tile = tiling.tile;
    const int value_bytes = sample_.value_bytes;
    SharedLayout& shared = tiling.shared;
    // Both arrays may be misaligned, and producers may copy one vector more than the values touch.
    // Consumers also read pixels and rows past the tile's end, and ignore them.
    const int reach = tile.pixels_per_thread(value_bytes) * tile.band_threads();
    const int rows = ((tile.samples - 1) * channels_) + (tile.bands * tile.rows);
    shared.pivots =
        round_up(((tile.samples - 1) * tile.pixels) + reach + vector_bytes, vector_bytes);
    shared.header_bytes = round_up(shared.pivots + (tile.pixels < pixels_ ? rows * value_bytes : 0),
                                   cache_line_bytes);
    shared.values_bytes = round_up(
        ((((rows - 1) * tile.pitch) + reach) * value_bytes) + (2 * vector_bytes), cache_line_bytes);

    const int room = chip_.shared_bytes - shared.headers;
    tiling.stages = std::clamp(room / (shared.header_bytes + shared.values_bytes), 2, max_stages);
    shared.values = shared.headers + (tiling.stages * shared.header_bytes);
    const int spare = chip_.shared_bytes - shared.values - shared.values_bytes;
    if (spare < 0) tiling.stages = 0;
    shared.values_step = std::min(shared.values_bytes, spare / cache_line_bytes * cache_line_bytes);
  }

  Sample sample_;
  Chip chip_;
  int channels_;
  int pixels_;
  int max_blocks_;
  std::vector<Tiling> candidates_;
};

Tiling best_tiling(const Sample& sample, const Chip& chip) {
  const std::vector<Tiling> candidates = all_tilings(sample, chip);
  if (candidates.empty()) return {};
  return std::ranges::min(candidates, {},
                          [&](const Tiling& tiling) { return cost_of(tiling, sample, chip); });
}

}  // namespace

std::vector<Tiling> all_tilings(const Sample& sample, const Chip& chip) {
  // The kernel counts a sample's pixels in 32 bits.
  constexpr std::size_t max_pixels = 1U << 30U;
  if (sample.pixels > max_pixels || std::cmp_greater(sample.channels, max_channels)) return {};
  return Planner(sample, chip).candidates();
}

Tiling plan_tiling(const Sample& sample, const Chip& chip) {
  // The search takes longer than a launch.
  constexpr std::size_t max_cached = 256;
  thread_local std::map<std::pair<Sample, Chip>, Tiling> cache;
  if (const auto found = cache.find({sample, chip}); found != cache.end()) return found->second;
  if (cache.size() == max_cached) cache.clear();
  return cache[{sample, chip}] = best_tiling(sample, chip);
}

std::size_t max_workspace_bytes(std::size_t channels, std::size_t pixels, int value_bytes) {
  if (std::cmp_greater(channels, max_channels)) return 0;
  const int rows = static_cast<int>(channels) + row_counts.back();
  return std::size_t{2} * value_bytes *
         workspace_for(rows, max_blocks_for(channels, pixels, value_bytes), consumer_threads)
             .entries();
}

}  // namespace loss
}  // namespace streamlap::kernels
