#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

// How the fused loss divides its work. A tile is all channels of a run of one sample's pixels, or
// several whole samples. A block holds one in its registers while the next ones land in shared
// memory. Nothing here depends on the number of samples, so neither does the order of a sum.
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
  on_chip,      // a sample's tiles are all held at once
  fixed_tiles,  // the same, by the kernel for one shape of tile
  walk_back,  // only some are; each pass starts with those, and goes back the way the last one came
  two_passes,  // no tile fits
};

std::string_view name_of(LossPath path);

namespace loss {

inline constexpr int warp_lanes = 32;
// A block's threads: those that hold the tile, and the helpers, which fetch the next. Where a block
// looks ahead, some of the helpers gather the other blocks' sums instead; otherwise the holders do.
inline constexpr int holders = 512;
inline constexpr int helpers = 128;
inline constexpr int gatherers = 64;
inline constexpr int most_slots = 4;
inline constexpr int chunk_bytes = 16;  // what a loader copies at a time

// A holder has so many rows of a tile, and as many pixels of each as its registers take. Each count
// has a kernel, since registers cannot be indexed at run time.
inline constexpr std::array row_counts{1, 2, 3, 4, 5, 8};
// It takes so many of its pixels at once, even if the last are past the tile's end.
constexpr int pixels_at_once(int rows, int value_bytes) {
  if (rows == 1) return 32 / value_bytes;
  return (rows < 4 ? 16 : 8) / value_bytes;
}
inline constexpr int most_pixels_held = 64;  // it has a bit for each
constexpr int pixels_held(int rows, int value_bytes) {
  // Registers spill at 72 floats. 66, unlike 64, leaves room for a further pixel of three rows or
  // five.
  return std::min((value_bytes == 4 ? 66 : 26) / rows, most_pixels_held);
}
// With fewer rows, a holder has all channels.
constexpr bool can_share_channels(int rows) { return rows >= 3; }
// From one of a holder's packs of partial distances to its next. Neighbouring bands meet different
// banks.
inline constexpr int distances_pitch = holders + 4;
// Past two bundles, the bands' distances are added up in two steps.
inline constexpr int bundle_bands = 8;

constexpr auto ceil_div(auto value, auto divisor) { return (value + divisor - 1) / divisor; }

struct Sample {
  std::size_t channels = 0;
  std::size_t pixels = 0;
  int value_bytes = 0;
  bool with_gradient = false;

  auto operator<=>(const Sample&) const = default;
};

// The holders form a band for each of a tile's samples and each `bands`th of its channels. A band's
// lanes take turns along the pixels. They form groups, each within a warp.
struct TileShape {
  int samples = 1;
  int pixels = 0;  // of one sample
  // From row to row in shared memory, in values. It leaves every row the alignment that it has in
  // global memory, so rows of any length are copied in whole chunks.
  int pitch = 0;
  int rows = 0;  // of a holder
  int bands = 0;
  int log_group_lanes = 0;
  int groups = 0;  // in a band

  // A sample has an entry for its counts of pixels, and then one for each row that is held.
  [[nodiscard]] constexpr int entries() const { return 1 + (bands * rows); }
  // How many pixels a holder works on.
  [[nodiscard]] constexpr int steps(int value_bytes) const {
    const int at_once = pixels_at_once(rows, value_bytes);
    return std::min(ceil_div(pixels, at_once * lanes()) * at_once, pixels_held(rows, value_bytes));
  }
  [[nodiscard]] constexpr int lanes() const { return groups << log_group_lanes; }
};

// Byte offsets. The slots' barriers come first.
struct SharedLayout {
  static constexpr int barrier_bytes = 128;
  int group_sums = 0;
  int totals[2] = {};     // for alternate samples
  int active_totals = 0;  // of the pixels with a loss
  int losses = 0;
  int centre_hinges = 0;
  int distances = 0;
  int mailbox = 0;

  // Each slot has a header, with the mask and then the pivots, and room for the values.
  int headers = 0;
  int header_bytes = 0;
  int pivots = 0;  // within a header
  int values = 0;
  int values_bytes = 0;
  // Where two tiles do not fit, the first slot's last bytes are the second slot's first.
  int values_step = 0;

  [[nodiscard]] constexpr int common_bytes() const { return values_bytes - values_step; }
};

// A sample's board has an entry for each part's loss, and then pages that exchanges use in turn.
// For each strip of rows, a page has a line of sums from each part; and then it has the rows'
// totals. A cache line that others poll is slow to write, so parts do not share one.
inline constexpr int board_pages = 4;
inline constexpr int strip_rows = 16;
inline constexpr int most_parts_a_sample = 160;
// Of one thread, at once. A holder has few registers to spare.
constexpr int board_reads(int crew) { return crew == holders ? 5 : 12; }
struct Board {
  // Whether the blocks share out the rows and post the totals, or each adds up all.
  bool relays = false;
  int rows_gathered = 1;  // by one block
  int readers = 1;        // threads that share a row
  int loss_entries = 0;
  int totals = 0;  // within a page
  int page_entries = 0;

  [[nodiscard]] constexpr int entries() const {
    return loss_entries + (board_pages * page_entries);
  }
};

struct Tiling {
  LossPath path = LossPath::two_passes;
  TileShape tile;
  int parts = 1;   // blocks that share a sample
  int tiles = 1;   // in a part
  int blocks = 0;  // at most
  int slots = 0;   // for tiles on their way
  SharedLayout shared;
  Board board;
  // Whether a tile's sums are taken from its slot and posted while the block holds the one before.
  bool looks_ahead = false;
  // Whether the gradient takes the tile's place in its slot, and leaves from there in whole cache
  // lines. Straight from registers, short rows fill only parts of sectors.
  bool stores_from_slot = false;

  // Copies in flight delay an exchange, so loaders hold back where the holders often wait for one.
  [[nodiscard]] constexpr bool holds_back() const {
    return parts > 1 && tiles <= 2 && !looks_ahead;
  }
  [[nodiscard]] constexpr int loaders() const { return helpers - (looks_ahead ? gatherers : 0); }
  // The threads that gather.
  [[nodiscard]] constexpr int crew() const { return looks_ahead ? gatherers : holders; }
  [[nodiscard]] constexpr int shared_bytes() const {
    return shared.values + ((slots - 1) * shared.values_step) + shared.values_bytes;
  }
};

// The ways that fit the chip. They keep the sample on it if any can.
std::vector<Tiling> all_tilings(const Sample& sample, const Chip& chip);
// The one of those that should be quickest, or else two passes.
Tiling plan_tiling(const Sample& sample, const Chip& chip);

// No chip's tiling needs a larger board for a sample.
std::size_t most_board_bytes(std::size_t channels, std::size_t pixels, int value_bytes);

}  // namespace loss
}  // namespace streamlap::kernels
