#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

// How the fused loss divides its work. A tile is all channels of a run of one sample's pixels, and
// a team is the warps that hold one in shared memory. Nothing here depends on the number of
// samples, so neither does the order of a sum.
namespace streamlap::kernels {

// What the fused loss may use of a card. Tests give less than the card has.
struct Chip {
  int multiprocessors = 0;
  int shared_bytes = 0;  // for one block
  bool cooperative_launch = true;

  auto operator<=>(const Chip&) const = default;
};

enum class LossPath : std::uint8_t {
  one_tile,     // a sample is one tile
  on_chip,      // a sample's tiles are all in shared memory at once
  fixed_tiles,  // the same, by the kernel for one shape of tile
  walk_back,  // only some are; each pass starts with those, and goes back the way the last one came
  two_passes,  // no tile fits, or blocks cannot wait for each other
};

std::string_view name_of(LossPath path);

namespace loss {

// A pack is the pixels of one channel that a thread takes at a time.
inline constexpr int pack_bytes = 16;
// Each has a kernel. A thread keeps a bit for each of its pixels in 32.
inline constexpr std::array pack_counts{1, 3, 4, 8};
constexpr int rows_summed_at_once(int packs) { return packs == 1 ? 8 : 16 / std::max(packs, 4); }
constexpr bool can_walk(int packs) { return packs == 1 || packs == 4; }
inline constexpr int most_block_threads = 768;

struct Sample {
  std::size_t channels = 0;
  std::size_t pixels = 0;
  int value_bytes = 0;
  bool with_gradient = false;

  auto operator<=>(const Sample&) const = default;
};

// A tile's threads form groups of lanes. A group takes `rows` neighbouring channels, and each of
// its lanes `packs` packs of every one. Channels past the sample's last are zeros.
struct TileShape {
  int lanes = 0;  // a power of two from 2, or whole warps
  int groups = 0;
  int rows = 0;
  int packs = 0;

  [[nodiscard]] constexpr int threads() const { return lanes * groups; }
  [[nodiscard]] constexpr int channels() const { return groups * rows; }
};

// Byte offsets. A block has its load queue and then its teams. A team has its warps' packs, its
// mailbox, and then the tables of each of its tiles.
struct SharedLayout {
  static constexpr int first_team = 16;
  int mailbox = 0;
  int tables = 0;
  int team_bytes = 0;

  int sums = 0;
  int totals = 0;
  int counts = 0;
  int means = 0;
  int pivots = 0;
  int losses = 0;
  int table_bytes = 0;
};

// How a team adds up rows of the board: so many at once, each by several readers. Readers in one
// warp meet by shuffles, and leave a stripe of sums in the mailbox.
struct Gathering {
  // Whether each row is added up by only one team, which posts the total for the others.
  bool relays = false;
  int log_rows = 0;
  int readers = 0;
  int warps = 0;
  int stripes = 0;
};

struct Tiling {
  LossPath path = LossPath::two_passes;
  TileShape shape;
  int pixels = 0;         // in a tile
  int part_lanes = 0;     // a part is the lanes of a group that are in one warp
  int parts = 0;          // in a group
  int warps_a_pixel = 0;  // that share its channels
  int team_threads = 0;   // whole warps
  int samples = 0;        // that a team takes at once; several if a tile has less than a warp
  int teams = 0;          // in a block
  int blocks = 0;         // at most
  int tiles = 0;          // teams that share a sample
  int rounds = 0;         // tiles of a sample that each of them takes
  SharedLayout shared;

  Gathering gathering;
  // A sample's board has an entry for each team's loss. Then, for each exchange, it has a line of
  // sums for each team and one for their totals.
  int loss_entries = 0;
  int line_entries = 0;

  int warps_loading = 0;  // of a block, at a time
  int turns_ahead = 0;    // how far a block prefetches, in its teams' turns; 0 for not at all

  [[nodiscard]] constexpr int shared_bytes() const {
    return SharedLayout::first_team + (teams * shared.team_bytes);
  }
  [[nodiscard]] constexpr int board_start(int exchange) const {
    return loss_entries + (exchange * (tiles + 1) * line_entries);
  }
};

Tiling plan_tiling(const Sample& sample, const Chip& chip);

// No chip's tiling needs a larger board for a sample.
std::size_t most_board_bytes(std::size_t channels, std::size_t pixels, int value_bytes);

}  // namespace loss
}  // namespace streamlap::kernels
