#include "kernels/pixel_loss/tiling.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <utility>
#include <vector>

namespace streamlap::kernels {

std::string_view name_of(LossPath path) {
  constexpr std::array names{"one tile a sample", "on chip", "on chip, fixed tiles", "walk back",
                             "two passes"};
  return names.at(static_cast<std::size_t>(path));
}

namespace loss {
namespace {

constexpr int warp_size = 32;
constexpr std::array tile_threads{2, 4, 8, 16, 32, 64, 96, 128, 192, 256};
// Each team of several warps takes one of a block's barriers.
constexpr int team_barriers = 15;
// Teams that share a cache line of the board make each other's readers fetch it again.
constexpr int line_alignment = 16;

constexpr auto ceil_div(auto value, auto divisor) { return (value + divisor - 1) / divisor; }
constexpr auto round_up(auto value, auto multiple) { return ceil_div(value, multiple) * multiple; }

// This bounds the board, whatever the chip.
int most_tiles(std::size_t channels, std::size_t pixels, int value_bytes) {
  return static_cast<int>(
      std::min<std::size_t>(1024, ceil_div(channels * pixels * value_bytes, 8192)));
}

SharedLayout lay_out(const Tiling& tiling, int value_bytes) {
  const TileShape& shape = tiling.shape;
  const int pair_bytes = 2 * value_bytes;
  SharedLayout shared;
  const auto take = [&](int bytes) {
    return std::exchange(shared.table_bytes, shared.table_bytes + round_up(bytes, pair_bytes));
  };
  shared.sums = take(tiling.parts * (1 + shape.channels()) * pair_bytes);
  shared.totals = tiling.parts == 1 ? shared.sums : take((1 + shape.channels()) * pair_bytes);
  shared.counts = take(pair_bytes);
  shared.means = take(tiling.parts * shape.channels() * pair_bytes);
  shared.pivots = take(tiling.parts * shape.channels() * value_bytes);
  shared.losses = take(tiling.team_threads / warp_size * pair_bytes);

  const int distances =
      tiling.warps_a_pixel > 1 ? tiling.warps_a_pixel * shape.lanes * shape.packs * pack_bytes : 0;
  const int stripes = (tiling.gathering.stripes << tiling.gathering.log_rows) * pair_bytes;
  shared.mailbox = tiling.team_threads * shape.rows * shape.packs * pack_bytes;
  shared.tables = shared.mailbox + std::max(distances, stripes);
  shared.team_bytes = round_up(shared.tables + (tiling.samples * shared.table_bytes), pack_bytes);
  return shared;
}

int log_ceil(int value) { return std::bit_width(static_cast<unsigned>(value - 1)); }
int log_floor(int value) { return std::bit_width(static_cast<unsigned>(value)) - 1; }

// A thread has this many loads of the board in flight.
constexpr int board_reads = 8;

Gathering gathering_of(bool relays, int rows_at_once, int tiles, int threads) {
  const int log_rows = std::min(log_ceil(rows_at_once), log_floor(threads));
  const int stripe_threads = std::max(1 << log_rows, warp_size);
  const int stripes = std::min(ceil_div(ceil_div(tiles, board_reads) << log_rows, stripe_threads),
                               threads / stripe_threads);
  return {.relays = relays,
          .log_rows = log_rows,
          .readers = (stripes * stripe_threads) >> log_rows,
          .warps = stripes * stripe_threads / warp_size,
          .stripes = stripes};
}

// Each team gathers for itself if that takes one trip to the board. Otherwise the rows are dealt
// out.
Gathering plan_gathering(int rows, int tiles, int threads) {
  const Gathering direct = gathering_of(false, rows, tiles, threads);
  const int trips =
      ceil_div(rows, 1 << direct.log_rows) * ceil_div(tiles, board_reads * direct.readers);
  if (trips == 1) return direct;
  const int in_one_trip = 1 << log_floor(std::max(board_reads * threads / tiles, 4));
  return gathering_of(true, std::max(std::min(line_alignment, in_one_trip), ceil_div(rows, tiles)),
                      tiles, threads);
}

bool in_whole_packs(const Sample& sample) {
  return sample.pixels * sample.value_bytes % pack_bytes == 0;
}

// These change the speed and no sum.
void plan_loads(Tiling& tiling, const Sample& sample) {
  const bool exchanges_often = tiling.path == LossPath::on_chip;
  // More loads in flight would make the exchanges queue behind them.
  const int bytes_loading = (exchanges_often ? 32 : 42) << 10;
  const int warp_bytes = warp_size * tiling.shape.rows * tiling.shape.packs * pack_bytes;
  tiling.warps_loading = std::max(1, (bytes_loading + (warp_bytes / 2)) / warp_bytes);
  // Aligned loads with no stores between them keep DRAM busy by themselves.
  if (exchanges_often && (sample.with_gradient || !in_whole_packs(sample))) {
    constexpr int bytes_ahead = 48 << 10;
    tiling.turns_ahead = ceil_div(bytes_ahead, tiling.team_threads / warp_size * warp_bytes);
  }
}

// Its path is `two_passes` if the shape is of no use on this chip.
Tiling tiling_with(const TileShape& shape, const Sample& sample, const Chip& chip) {
  const int rows = static_cast<int>(sample.channels) + 1;
  Tiling tiling{.shape = shape,
                .pixels = shape.lanes * shape.packs * pack_bytes / sample.value_bytes,
                .part_lanes = std::min(shape.lanes, warp_size),
                .parts = ceil_div(shape.lanes, warp_size),
                .warps_a_pixel = ceil_div(shape.threads(), std::max(shape.lanes, warp_size)),
                .team_threads = std::max(shape.threads(), warp_size),
                .samples = ceil_div(warp_size, shape.threads()),
                .blocks = chip.multiprocessors};
  const auto needed = static_cast<int>(ceil_div(sample.pixels, tiling.pixels));
  if (needed > 1 && (tiling.samples > 1 || !chip.cooperative_launch)) return {};

  int most_teams = most_block_threads / tiling.team_threads;
  if (tiling.team_threads > warp_size) most_teams = std::min(most_teams, team_barriers);
  if (needed > 1) {
    tiling.gathering = plan_gathering(rows, std::min(needed, most_teams * chip.multiprocessors),
                                      tiling.team_threads);
  }
  tiling.shared = lay_out(tiling, sample.value_bytes);
  tiling.teams = std::min(
      most_teams, (chip.shared_bytes - SharedLayout::first_team) / tiling.shared.team_bytes);
  // Teams wait for each other, so all that share a sample must be resident at once.
  tiling.tiles = std::min(needed, tiling.teams * chip.multiprocessors);
  if (tiling.teams == 0 ||
      tiling.tiles > most_tiles(sample.channels, sample.pixels, sample.value_bytes))
    return {};
  tiling.rounds = ceil_div(needed, tiling.tiles);
  if (tiling.rounds > 1 && !can_walk(shape.packs)) return {};
  tiling.path = needed == 1 ? LossPath::one_tile : LossPath::on_chip;
  if (tiling.rounds > 1) tiling.path = LossPath::walk_back;
  if (tiling.tiles > 1) {
    tiling.loss_entries = round_up(tiling.tiles, line_alignment);
    tiling.line_entries = round_up(rows, line_alignment);
  }
  plan_loads(tiling, sample);
  return tiling;
}

std::vector<Tiling> tilings_for(const Sample& sample, const Chip& chip) {
  std::vector<Tiling> tilings;
  const auto channels = static_cast<int>(sample.channels);
  for (const int threads : tile_threads) {
    for (const int lanes : tile_threads) {
      if (threads % lanes != 0 || threads / lanes >= 2 * channels) continue;
      for (const int packs : pack_counts) {
        const int groups = threads / lanes;
        const Tiling tiling =
            tiling_with({lanes, groups, ceil_div(channels, groups), packs}, sample, chip);
        if (tiling.path != LossPath::two_passes) tilings.push_back(tiling);
        if (tiling.path == LossPath::one_tile) break;
      }
    }
  }
  return tilings;
}

double warp_instructions(const TileShape& shape, const Sample& sample) {
  const int batch = std::min(rows_summed_at_once(shape.packs), shape.lanes / 2);
  const int batches =
      (shape.rows / batch) + std::popcount(static_cast<unsigned>(shape.rows % batch));
  const int for_a_pack =
      160 + (shape.groups > 1 ? 25 : 0) + (shape.rows * (in_whole_packs(sample) ? 30 : 71));
  return (shape.packs * for_a_pack) + (210 * batches);
}

// The time for a KiB of features, good only for ranking one sample's tilings. A multiprocessor is
// held up by its issue slots, by its memory, or by too few teams to cover a tile's latency. The
// constants were fitted to timings on an H100.
double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip) {
  const double rounds = tiling.rounds;
  const double kibibytes =
      static_cast<double>(sample.channels * sample.pixels * sample.value_bytes) * tiling.samples /
      tiling.tiles / rounds / 1024;
  const double instructions = warp_instructions(tiling.shape, sample);
  double latency = 3300 + (2.4 * instructions);
  double teams = tiling.teams;
  double polling = 1;
  if (tiling.tiles > 1) {
    latency +=
        (1600 + (140 * ceil_div(tiling.tiles, board_reads * tiling.gathering.readers))) / rounds;
    polling += 0.016 * teams / rounds;
    // Teams that hold part of a sample, with no room for the rest, help only to load it.
    const int resident = tiling.teams * chip.multiprocessors;
    teams *= std::sqrt(1 - (static_cast<double>(resident % tiling.tiles) / resident));
  }
  const double issue = 0.15 * instructions * tiling.team_threads / warp_size;
  const double memory =
      40 * kibibytes * (1 + (3.2 / tiling.shape.lanes) + (0.72 * (1 - (1 / rounds))));
  return polling * std::hypot(issue, memory, latency / teams) / kibibytes;
}

Tiling best_tiling(const Sample& sample, const Chip& chip) {
  // The kernel counts a sample's pixels in 32 bits.
  constexpr std::size_t most_pixels = 1U << 30U;
  if (sample.pixels > most_pixels ||
      sample.channels * pack_bytes > static_cast<std::size_t>(chip.shared_bytes))
    return {};
  const std::vector<Tiling> tilings = tilings_for(sample, chip);
  if (tilings.empty()) return {};
  return std::ranges::min(tilings, {},
                          [&](const Tiling& tiling) { return cost_of(tiling, sample, chip); });
}

}  // namespace

Tiling plan_tiling(const Sample& sample, const Chip& chip) {
  // The search takes longer than a launch.
  constexpr std::size_t most_kept = 256;
  thread_local std::map<std::pair<Sample, Chip>, Tiling> known;
  if (const auto found = known.find({sample, chip}); found != known.end()) return found->second;
  if (known.size() == most_kept) known.clear();
  return known[{sample, chip}] = best_tiling(sample, chip);
}

std::size_t most_board_bytes(std::size_t channels, std::size_t pixels, int value_bytes) {
  const std::size_t tiles = most_tiles(channels, pixels, value_bytes);
  if (tiles == 1) return 0;
  return (round_up(tiles, line_alignment) +
          (2 * (tiles + 1) * round_up(channels + 1, line_alignment))) *
         2 * value_bytes;
}

}  // namespace loss
}  // namespace streamlap::kernels
