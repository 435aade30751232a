#include "kernels/pixel_loss/tiling_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

namespace streamlap::kernels::loss {
namespace {

// A constant's place in the table. An unknown name does not compile.
struct Name {
  std::size_t index = 0;

  consteval Name(const char* name) {
    while (cost_constants.at(index).name != name) ++index;
  }
};

// A round is a block's work on its share of one sample, or on one tile of whole samples.
class Round {
 public:
  Round(const Tiling& tiling, const Sample& sample, const Chip& chip, const CostValues& constants)
      : constants_(&constants),
        tiling_(tiling),
        tile_(tiling.tile),
        sample_(sample),
        tiles_(tiling.tiles_per_block),
        pixels_(tile_.pixels_per_thread(sample.value_bytes)),
        values_(pixels_ * tile_.rows),
        bytes_(static_cast<double>(sample.channels * sample.pixels) * tile_.samples *
               sample.value_bytes / tiling.blocks_per_sample),
        reloads_((tiles_ - 1) * (sample.with_gradient ? 2 : 1)),
        share_of_chip_(1.0 * tiling.blocks / chip.multiprocessors) {}

  [[nodiscard]] double clocks_per_byte() const {
    const double work = consumer_work();
    const double waits_for_reloads = k("reload_wait_per_byte") * reloads_ * bytes_ / tiles_;
    // A smooth maximum: the longer of the two, and a little more where they are close.
    const double round =
        std::pow(std::pow(work + waits_for_reloads, 4) + std::pow(memory(), 4), 0.25);
    // Nothing overlaps a block's first look ahead, nor the work on its last tile, and some blocks
    // have a round more than others.
    const double ends = (tiling_.looks_ahead ? k("ramp_up_share") * (sums() + wait()) : 0) +
                        (k("ramp_down_share") * work / tiles_) + (k("tail_share") * round);
    return (round / (bytes_ * share_of_chip_)) + (ends / usual_bytes_per_multiprocessor);
  }

 private:
  [[nodiscard]] double k(Name name) const { return (*constants_)[name.index]; }

  [[nodiscard]] double consumer_work() const {
    const double reads = values_ * bank_conflicts(tile_, sample_);
    double work = (k("load_per_read") * (tiles_ + reloads_) * reads) +
                  (tiles_ * (sums() + hinges())) + all_reduce();
    // The next tile's sums wait for the bytes in which its stage overlaps the other.
    if (tiling_.looks_ahead) {
      work += (k("look_ahead_per_row") * tile_.rows) + (k("look_ahead_per_read") * reads) +
              (k("look_ahead_per_overlap_byte") * tiling_.shared.overlap_bytes());
    }
    if (!sample_.with_gradient) return work;
    return work + (tiles_ * sums()) + ((tiles_ - 1) * hinges()) + all_reduce() +
           (tiling_.staged_store ? staged_store() : direct_store());
  }

  [[nodiscard]] double sums() const {
    return (k("sums_per_value") * values_) + (k("sums_per_row") * tile_.rows);
  }

  [[nodiscard]] double hinges() const {
    // Each count of rows has its own kernel, and some are short of registers.
    constexpr std::array<Name, row_counts.size()> per_value{
        "hinges_per_value_1_row",  "hinges_per_value_2_rows", "hinges_per_value_3_rows",
        "hinges_per_value_4_rows", "hinges_per_value_5_rows", "hinges_per_value_8_rows"};
    const auto kernel = std::ranges::find(row_counts, tile_.rows) - row_counts.begin();
    return k("hinges") + (k(per_value.at(kernel)) * values_) + (k("hinges_per_pixel") * pixels_) +
           (tile_.bands > 1 ? k("hinges_across_bands") : 0) +
           (tile_.bands > 2 * bands_per_partial_sum ? k("hinges_second_level") : 0);
  }

  [[nodiscard]] double all_reduce() const {
    return k("all_reduce") +
           (k("all_reduce_per_entry") * tile_.samples * tile_.entries() * (tile_.groups + 3)) +
           ((tiling_.looks_ahead ? k("wait_share_with_look_ahead") : 1) * wait());
  }

  // For the other blocks' sums.
  [[nodiscard]] double wait() const {
    if (tiling_.blocks_per_sample == 1) return 0;
    return k("wait") + (k("wait_per_sqrt_blocks") * std::sqrt(tiling_.blocks_per_sample)) +
           (tiling_.workspace.reduce_scatter ? k("wait_for_reduce_scatter") : 0);
  }

  [[nodiscard]] double staged_store() const {
    return k("staged_store") + (k("staged_store_per_byte") * bytes_) +
           (k("staged_store_per_read") * values_ * bank_conflicts(tile_, sample_));
  }

  // Straight from registers. Stores that fill only part of a sector cost the most.
  [[nodiscard]] double direct_store() const {
    constexpr int sector_values = 8;
    const int threads = tile_.band_threads();
    double factor = 1;
    if (threads % sector_values != 0) {
      const bool in_halves = (threads | tile_.pixels | sample_.pixels) % (sector_values / 2) == 0;
      factor += (in_halves ? k("half_sector_share") : 1) *
                (k("partial_sector_penalty") +
                 (k("narrow_band_penalty") / std::min(threads, tile_.pixels)));
    }
    if (sample_.pixels % sector_values != 0 || tile_.pixels % sector_values != 0) {
      factor += (k("misaligned_row_penalty") / tile_.pixels) +
                (threads > warp_size ? k("misaligned_band_penalty") : 0);
    }
    const double rows_per_warp = 1.0 * warp_size / std::min(threads, warp_size);
    return (k("direct_store_per_byte") * bytes_ * factor) +
           (tiles_ *
            (k("direct_store_per_tile") + (k("direct_store_per_value") * values_ * rows_per_warp)));
  }

  [[nodiscard]] double memory() const {
    // A multiprocessor's share of DRAM's bandwidth. It is not fitted, since it sets the scale.
    constexpr double bytes_per_clock = 16;
    const double reads = 1 + (1.0 * reloads_ / tiles_);
    const double masks = reads / static_cast<double>(sample_.channels * sample_.value_bytes);
    const double row_ends = std::cmp_equal(tile_.pitch, sample_.pixels)
                                ? 1
                                : 1 + (k("memory_row_end_penalty") / tile_.pixels);
    const double traffic = bytes_ * (reads + masks + (sample_.with_gradient ? 1 : 0)) * row_ends;
    // Copies into an overlap have to wait, and a block that looks ahead has fewer producer warps.
    return (traffic * share_of_chip_ / bytes_per_clock) +
           (k("memory_per_overlap_byte") * (tiles_ + reloads_) * tiling_.shared.overlap_bytes()) +
           (tiling_.looks_ahead ? k("memory_look_ahead_per_byte") * bytes_ : 0);
  }

  const CostValues* constants_;
  Tiling tiling_;
  TileShape tile_;
  Sample sample_;
  int tiles_;
  double pixels_;  // per thread
  double values_;  // per thread
  double bytes_;
  int reloads_;
  double share_of_chip_;
};

}  // namespace

int bank_conflicts(const TileShape& tile, const Sample& sample) {
  const int banks = 128 / sample.value_bytes;
  const int threads = tile.band_threads();
  std::array<int, warp_size> reads{};
  for (int lane = 0; lane < std::min(banks, tile.samples * tile.bands * threads); ++lane) {
    const int band = lane / threads;
    const int row = (band / tile.bands * static_cast<int>(sample.channels)) + (band % tile.bands);
    ++reads.at(((row * tile.pitch) + (lane % threads)) % banks);
  }
  return std::ranges::max(reads);
}

double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip,
               const CostValues& values) {
  return Round(tiling, sample, chip, values).clocks_per_byte();
}

}  // namespace streamlap::kernels::loss
