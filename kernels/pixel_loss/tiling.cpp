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

constexpr int line_bytes = 128;
constexpr int most_channels = holders * row_counts.back();

constexpr auto round_up(auto value, auto multiple) { return ceil_div(value, multiple) * multiple; }

// This bounds the board, whatever the chip.
int most_parts(std::size_t channels, std::size_t pixels, int value_bytes) {
  return static_cast<int>(
      std::min<std::size_t>(most_parts_a_sample, ceil_div(channels * pixels * value_bytes, 16384)));
}

Board board_for(int rows, int parts, int crew) {
  if (parts == 1) return {};
  Board board;
  board.readers = ceil_div(parts, board_reads(crew));
  board.relays = rows * board.readers > crew;
  const int share = ceil_div(rows, parts);
  const int relayed = crew == holders ? round_up(share, strip_rows) : std::max(share, 4);
  board.rows_gathered = board.relays ? std::min(relayed, rows) : rows;
  board.loss_entries = round_up(parts, strip_rows);
  board.totals = parts * round_up(rows, strip_rows);
  board.page_entries = board.totals + round_up(rows, strip_rows);
  return board;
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
  // Both of these shrink the tile until its slots are apart.
  void try_whole_samples(TileShape tile) {
    tile.pixels = pixels_;
    for (int steps = pixels_held(tile.rows, sample_.value_bytes); steps > 0; --steps) {
      const int groups = ceil_div(pixels_, steps << tile.log_group_lanes);
      if (std::exchange(tile.groups, groups) == groups) continue;
      if (tile.lanes() > holders / tile.bands) return;
      for (tile.samples = holders / tile.bands / tile.lanes(); tile.samples > 0;
           tile.samples -= ceil_div(tile.samples, 16)) {
        const int slots = add({.tile = tile});
        if (slots > 1 && sample_.with_gradient) add({.tile = tile, .stores_from_slot = true});
        if (slots > 1) break;
        if (slots == 1) tile.samples -= tile.samples / 8;
      }
    }
  }

  void try_parts(TileShape tile) {
    tile.groups = (holders / tile.bands) >> tile.log_group_lanes;
    int last_width = 0;
    for (int widest = tile.lanes() * pixels_held(tile.rows, sample_.value_bytes); widest > 0;
         widest -= ceil_div(widest, 16)) {
      const int tiles = ceil_div(pixels_, widest);
      if (tiles == 1) continue;
      Tiling tiling = cut(tile, widest, ceil_div(tiles, most_parts_));
      if (std::exchange(last_width, tiling.tile.pixels) == tiling.tile.pixels) continue;
      const int slots = add(tiling);
      tiling.looks_ahead = true;
      if (tiling.tiles == 1) add(tiling);
      if (slots > 2) return;
      if (slots >= 1) widest -= widest / 8;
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

  // Returns how many whole tiles fit.
  int add(Tiling tiling) {
    choose_pitch(tiling.tile);
    tiling.board = board_for(tiling.tile.entries(), tiling.parts, tiling.crew());
    lay_out(tiling);
    if (tiling.slots == 0) return 0;
    tiling.blocks = chip_.multiprocessors - (chip_.multiprocessors % tiling.parts);
    tiling.path = tiling.tiles > 1 ? LossPath::walk_back : LossPath::on_chip;
    if (tiling.tile.pixels == pixels_) tiling.path = LossPath::one_tile;
    candidates_.push_back(tiling);
    return tiling.shared.common_bytes() > 0 ? 1 : tiling.slots;
  }

  void choose_pitch(TileShape& tile) const {
    const int chunk = chunk_bytes / sample_.value_bytes;
    // A row's first and last chunks reach past it, and must not meet the next row's.
    int least = round_up(tile.pixels + chunk - 1, chunk);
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
    shared.totals[1] = tiling.looks_ahead ? take(table_bytes) : shared.totals[0];
    shared.active_totals = take(sample_.with_gradient ? table_bytes : 0);
    shared.losses = take(holders * 2 * value_bytes);
    shared.centre_hinges = take(tile.samples * value_bytes);
    const int packs = tile.bands > 1 ? ceil_div(steps * value_bytes, chunk_bytes) : 0;
    shared.distances = take(packs * distances_pitch * chunk_bytes);
    const Board& board = tiling.board;
    shared.mailbox =
        take(board.readers > 1 ? board.readers * board.rows_gathered * 2 * value_bytes : 0);
    shared.headers = taken;
    lay_out_slots(tiling);
  }

  void lay_out_slots(Tiling& tiling) const {
    const TileShape& tile = tiling.tile;
    const int value_bytes = sample_.value_bytes;
    SharedLayout& shared = tiling.shared;
    // Both arrays may begin anywhere in a chunk, and loaders may copy one chunk more than the
    // values touch. Holders read their pixels and rows past the tile's last too, and make nothing
    // of them.
    const int reach = tile.steps(value_bytes) * tile.lanes();
    const int rows = ((tile.samples - 1) * channels_) + (tile.bands * tile.rows);
    shared.pivots = round_up(((tile.samples - 1) * tile.pixels) + reach + chunk_bytes, chunk_bytes);
    shared.header_bytes =
        round_up(shared.pivots + (tile.pixels < pixels_ ? rows * value_bytes : 0), line_bytes);
    shared.values_bytes = round_up(
        ((((rows - 1) * tile.pitch) + reach) * value_bytes) + (2 * chunk_bytes), line_bytes);

    const int room = chip_.shared_bytes - shared.headers;
    tiling.slots = std::clamp(room / (shared.header_bytes + shared.values_bytes), 2, most_slots);
    shared.values = shared.headers + (tiling.slots * shared.header_bytes);
    const int spare = chip_.shared_bytes - shared.values - shared.values_bytes;
    if (spare < 0) tiling.slots = 0;
    shared.values_step = std::min(shared.values_bytes, spare / line_bytes * line_bytes);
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

std::size_t most_board_bytes(std::size_t channels, std::size_t pixels, int value_bytes) {
  if (std::cmp_greater(channels, most_channels)) return 0;
  const int rows = static_cast<int>(channels) + row_counts.back();
  return std::size_t{2} * value_bytes *
         board_for(rows, most_parts(channels, pixels, value_bytes), holders).entries();
}

}  // namespace loss
}  // namespace streamlap::kernels
