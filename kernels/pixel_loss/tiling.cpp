#include "kernels/pixel_loss/tiling.hpp"

#include <algorithm>
#include <array>
#include <limits>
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

constexpr int line_bytes = 128;
constexpr int most_channels = holders * row_counts.back();

constexpr auto round_up(auto value, auto multiple) { return ceil_div(value, multiple) * multiple; }

// This bounds the board, whatever the chip.
int most_parts(std::size_t channels, std::size_t pixels, int value_bytes) {
  return static_cast<int>(std::min<std::size_t>(warp_lanes * board_reads,
                                                ceil_div(channels * pixels * value_bytes, 8192)));
}

Board board_for(int rows, int parts) {
  if (parts == 1) return {};
  Board board;
  board.readers = ceil_div(parts, board_reads);
  board.relays = rows * board.readers > holders;
  board.rows_gathered =
      board.relays ? std::min(round_up(ceil_div(rows, parts), strip_rows), rows) : rows;
  board.loss_entries = round_up(parts, strip_rows);
  board.totals = parts * round_up(rows, strip_rows);
  board.page_entries = board.totals + round_up(rows, strip_rows);
  return board;
}

// Loads keep DRAM busy, but every exchange queues behind them, and the more so among many parts.
int batches_in_flight(const Tiling& tiling, bool with_gradient) {
  constexpr int many_parts = 48;
  if (tiling.parts == 1 || tiling.tiles > 2) return 5;
  if (tiling.tiles == 2 || tiling.parts < many_parts) return 3;
  return with_gradient ? 1 : 2;
}

class Planner {
 public:
  Planner(const Sample& sample, const Chip& chip)
      : sample_(sample),
        chip_(chip),
        channels_(static_cast<int>(sample.channels)),
        pixels_(static_cast<int>(sample.pixels)),
        most_parts_(chip.cooperative_launch
                        ? std::min(chip.multiprocessors,
                                   most_parts(sample.channels, sample.pixels, sample.value_bytes))
                        : 1) {}

  std::vector<Tiling> candidates() && {
    int fewest_bands = holders + 1;
    for (const int rows : row_counts) {
      const int bands = ceil_div(channels_, rows);
      if (bands >= fewest_bands || (bands > 1 && !can_share_channels(rows))) continue;
      fewest_bands = bands;
      for (int log = 0; (1 << log) <= std::min(warp_lanes, holders / bands); ++log) {
        const TileShape tile{.rows = rows, .bands = bands, .log_group_lanes = log};
        try_whole_samples(tile);
        try_parts(tile);
      }
    }
    const auto walks = [](const Tiling& tiling) { return tiling.tiles > 1; };
    if (!std::ranges::all_of(candidates_, walks)) std::erase_if(candidates_, walks);
    return std::move(candidates_);
  }

 private:
  // Both of these shrink the tile until it has two slots.
  void try_whole_samples(TileShape tile) {
    tile.pixels = pixels_;
    for (int steps = pixels_held(tile.rows, sample_.value_bytes); steps > 0; --steps) {
      const int groups = ceil_div(pixels_, steps << tile.log_group_lanes);
      if (std::exchange(tile.groups, groups) == groups) continue;
      if (tile.lanes() > holders / tile.bands) return;
      for (tile.samples = holders / tile.bands / tile.lanes(); tile.samples > 0;
           tile.samples -= ceil_div(tile.samples, 16)) {
        const int slots = add({.tile = tile});
        if (slots > 1) break;
        if (slots == 1) tile.samples -= tile.samples / 8;
      }
    }
  }

  void try_parts(TileShape tile) {
    tile.groups = (holders / tile.bands) >> tile.log_group_lanes;
    for (int widest = tile.lanes() * pixels_held(tile.rows, sample_.value_bytes); widest > 0;
         widest -= ceil_div(widest, 16)) {
      const int tiles = ceil_div(pixels_, widest);
      if (tiles == 1) continue;
      const int slots = add(cut(tile, widest, ceil_div(tiles, most_parts_)));
      if (slots > 1) return;
      if (slots == 1) widest -= widest / 8;
    }
  }

  [[nodiscard]] Tiling cut(TileShape tile, int widest, int tiles) const {
    const int least = ceil_div(ceil_div(pixels_, widest), tiles);
    // As many parts as leave the same number of samples on the chip at once.
    const int parts =
        std::min(chip_.multiprocessors / (chip_.multiprocessors / least), most_parts_);
    tile.pixels = ceil_div(ceil_div(pixels_, parts), tiles);
    // Whole cache lines or sectors, where that widens the tile by little.
    for (const int multiple : {32, 8, 4}) {
      const int rounded = round_up(tile.pixels, multiple);
      if (rounded > std::min({widest, tile.pixels + (tile.pixels / 16), pixels_ - 1})) continue;
      tile.pixels = rounded;
      break;
    }
    return {.tile = tile, .parts = ceil_div(ceil_div(pixels_, tile.pixels), tiles), .tiles = tiles};
  }

  // Returns how many slots fit.
  int add(Tiling tiling) {
    choose_pitch(tiling.tile);
    tiling.board = board_for(tiling.tile.entries(), tiling.parts);
    lay_out(tiling);
    if (tiling.slots == 0) return 0;
    tiling.blocks = chip_.multiprocessors - (chip_.multiprocessors % tiling.parts);
    tiling.path = tiling.tiles > 1 ? LossPath::walk_back : LossPath::on_chip;
    if (tiling.tile.pixels == pixels_) tiling.path = LossPath::one_tile;
    tiling.batches_in_flight = batches_in_flight(tiling, sample_.with_gradient);
    candidates_.push_back(tiling);
    return tiling.slots;
  }

  void choose_pitch(TileShape& tile) const {
    const int chunk = chunk_bytes / sample_.value_bytes;
    // A row's first and last chunks reach past it, and must not meet the next row's.
    int least = tile.pixels + chunk - 1;
    least += (((pixels_ - least) % chunk) + chunk) % chunk;
    tile.pitch = tile.pixels == pixels_ ? pixels_ : least;
    const auto cost = [&](const TileShape& shape) {
      return (3 + bank_conflicts(shape, sample_)) * shape.pitch;
    };
    for (TileShape padded = tile; const int chunks : {0, 1, 2, 3, 4}) {
      padded.pitch = least + (chunks * chunk);
      if (cost(padded) < cost(tile)) tile = padded;
    }
  }

  void lay_out(Tiling& tiling) const {
    const TileShape& tile = tiling.tile;
    const int value_bytes = sample_.value_bytes;
    const int steps = tile.steps(value_bytes);
    const int table_bytes = tile.samples * tile.entries() * 2 * value_bytes;
    SharedLayout& shared = tiling.shared;
    int taken = SharedLayout::barrier_bytes;
    const auto take = [&](int bytes) {
      return std::exchange(taken, taken + round_up(bytes, line_bytes));
    };
    shared.group_sums = take(tile.groups * table_bytes);
    shared.totals[0] = take(table_bytes);
    shared.totals[1] = take(sample_.with_gradient ? table_bytes : 0);
    shared.losses = take(holders * 2 * value_bytes);
    shared.centre_hinges = take(tile.samples * value_bytes);
    shared.mailbox = take(
        std::max(tile.bands > 1 ? round_up(steps, chunk_bytes / value_bytes) * distances_pitch : 0,
                 2 * round_up(tiling.board.readers * tiling.board.rows_gathered, warp_lanes)) *
        value_bytes);
    shared.slots = std::exchange(taken, 0);

    // Both arrays may begin anywhere in a chunk. Holders read their pixels and rows past the tile's
    // last too, and make nothing of them.
    const int reach = steps * tile.lanes();
    const int rows = ((tile.samples - 1) * channels_) + (tile.bands * tile.rows);
    take((tile.samples * tile.pixels) + chunk_bytes);
    shared.pivots = take(tile.pixels < pixels_ ? rows * value_bytes : 0);
    shared.values = take(((((rows - 1) * tile.pitch) + reach) * value_bytes) + chunk_bytes);
    shared.slot_bytes = taken;
    tiling.slots =
        std::clamp((chip_.shared_bytes - shared.slots) / shared.slot_bytes, 0, most_slots);
  }

  Sample sample_;
  Chip chip_;
  int channels_;
  int pixels_;
  int most_parts_;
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
  constexpr std::size_t most_pixels = 1U << 30U;
  if (sample.pixels > most_pixels || std::cmp_greater(sample.channels, most_channels)) return {};
  return Planner(sample, chip).candidates();
}

Tiling plan_tiling(const Sample& sample, const Chip& chip) {
  // The search takes longer than a launch.
  constexpr std::size_t most_kept = 256;
  thread_local std::map<std::pair<Sample, Chip>, Tiling> known;
  if (const auto found = known.find({sample, chip}); found != known.end()) return found->second;
  if (known.size() == most_kept) known.clear();
  return known[{sample, chip}] = best_tiling(sample, chip);
}

CopySplit split_copies(int runs, int run_chunks, int period) {
  CopySplit best;
  int least = std::numeric_limits<int>::max();
  const auto consider = [&](CopySplit split, int lines, int chunks) {
    const int cost = ceil_div(lines, loaders) * (8 + chunks);
    if (cost >= least) return;
    least = cost;
    best = split;
  };
  for (int columns = loaders; columns >= warp_lanes / 2; columns -= warp_lanes / 2)
    consider({columns, 0}, runs * columns, ceil_div(run_chunks, columns));
  for (int apart = period; apart <= std::min(runs, loaders); apart += period)
    consider({run_chunks, apart}, apart * run_chunks, ceil_div(runs, apart));
  return best;
}

std::size_t most_board_bytes(std::size_t channels, std::size_t pixels, int value_bytes) {
  if (std::cmp_greater(channels, most_channels)) return 0;
  const int rows = static_cast<int>(channels) + row_counts.back();
  return std::size_t{2} * value_bytes *
         board_for(rows, most_parts(channels, pixels, value_bytes)).entries();
}

}  // namespace loss
}  // namespace streamlap::kernels
