#include "kernels/pixel_loss/tiling_cost.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

// The constants are clocks of a multiprocessor, fitted to timings of many tilings on an H100.
namespace streamlap::kernels::loss {
namespace {

// What a block spends on one part of a sample, or on one tile of whole samples.
class Round {
 public:
  Round(const Tiling& tiling, const Sample& sample, const Chip& chip)
      : tiling_(tiling),
        tile_(tiling.tile),
        sample_(sample),
        steps_(tile_.pixels_per_thread(sample.value_bytes)),
        values_(steps_ * tile_.rows),
        bytes_(static_cast<double>(sample.channels * sample.pixels) * tile_.samples *
               sample.value_bytes / tiling.blocks_per_sample),
        reloads_((tiling.tiles_per_block - 1) * (sample.with_gradient ? 2 : 1)),
        share_of_chip_(1.0 * tiling.blocks / chip.multiprocessors) {}

  [[nodiscard]] double clocks_a_byte() const {
    const double work = consumer_work();
    const double waits_for_reloads = 0.048 * reloads_ * bytes_ / tiling_.tiles_per_block;
    // The longer of the two, and a little more where they are close.
    const double round =
        std::pow(std::pow(work + waits_for_reloads, 4) + std::pow(memory(), 4), 0.25);
    // Nothing overlaps a block's first look ahead, nor the work on its last tile, and some blocks
    // have a round more than others.
    const double ends = (tiling_.looks_ahead ? 0.17 * (sums() + wait_for_other_blocks()) : 0) +
                        (3.3 * work / tiling_.tiles_per_block) + (0.14 * round);
    constexpr double usual_bytes_a_block = 1280 << 10;
    return (round / (bytes_ * share_of_chip_)) + (ends / usual_bytes_a_block);
  }

 private:
  [[nodiscard]] double consumer_work() const {
    const int tiles_per_block = tiling_.tiles_per_block;
    const double reads = values_ * bank_conflicts(tile_, sample_);
    double work = (8.8 * (tiles_per_block + reloads_) * reads) +
                  (tiles_per_block * (sums() + hinges())) + all_reduce();
    // The sums of the next tile wait for the bytes that its slot shares.
    if (tiling_.looks_ahead)
      work += (130 * tile_.rows) + (7.9 * reads) + (0.021 * tiling_.shared.overlap_bytes());
    if (!sample_.with_gradient) return work;
    return work + (tiles_per_block * sums()) + ((tiles_per_block - 1) * hinges()) + all_reduce() +
           (tiling_.staged_store ? staged_store() : stores_from_registers());
  }

  [[nodiscard]] double sums() const { return (5.4 * values_) + (34 * tile_.rows); }

  [[nodiscard]] double hinges() const {
    // Each count of rows has its own kernel, and some are short of registers.
    constexpr std::array<double, row_counts.size()> a_value{4.2, 6.2, 10, 12, 19, 17};
    const auto kernel = std::ranges::find(row_counts, tile_.rows) - row_counts.begin();
    return 780 + (a_value.at(kernel) * values_) + (82 * steps_) + (tile_.bands > 1 ? 410 : 0) +
           (tile_.bands > 2 * bands_per_partial_sum ? 280 : 0);
  }

  [[nodiscard]] double all_reduce() const {
    return 2100 + (0.21 * tile_.samples * tile_.entries() * (tile_.groups + 3)) +
           ((tiling_.looks_ahead ? 0.32 : 1) * wait_for_other_blocks());
  }

  [[nodiscard]] double wait_for_other_blocks() const {
    if (tiling_.blocks_per_sample == 1) return 0;
    return 1100 + (230 * std::sqrt(tiling_.blocks_per_sample)) +
           (tiling_.workspace.reduce_scatter ? 490 : 0);
  }

  [[nodiscard]] double staged_store() const {
    return 360 + (0.031 * bytes_) + (9.9 * values_ * bank_conflicts(tile_, sample_));
  }

  // Those that fill only part of a sector cost the most.
  [[nodiscard]] double stores_from_registers() const {
    constexpr int sector_values = 8;
    const int band_threads = tile_.band_threads();
    double factor = 1;
    if (band_threads % sector_values != 0) {
      const bool in_halves =
          (band_threads | tile_.pixels | sample_.pixels) % (sector_values / 2) == 0;
      factor += (in_halves ? 0.43 : 1) * (0.55 + (7.3 / std::min(band_threads, tile_.pixels)));
    }
    if (sample_.pixels % sector_values != 0 || tile_.pixels % sector_values != 0)
      factor += (6.6 / tile_.pixels) + (band_threads > warp_size ? 0.84 : 0);
    const double rows_a_warp = 1.0 * warp_size / std::min(band_threads, warp_size);
    return (0.023 * bytes_ * factor) +
           (tiling_.tiles_per_block * (140 + (3.9 * values_ * rows_a_warp)));
  }

  [[nodiscard]] double memory() const {
    constexpr double bytes_a_clock = 16;
    const double reads = 1 + (1.0 * reloads_ / tiling_.tiles_per_block);
    const double masks = reads / static_cast<double>(sample_.channels * sample_.value_bytes);
    const double row_ends =
        std::cmp_equal(tile_.pitch, sample_.pixels) ? 1 : 1 + (2.3 / tile_.pixels);
    const double traffic = bytes_ * (reads + masks + (sample_.with_gradient ? 1 : 0)) * row_ends;
    // Bytes that two slots share have to wait, and a block that looks ahead has fewer loaders.
    return (traffic * share_of_chip_ / bytes_a_clock) +
           (0.0043 * (tiling_.tiles_per_block + reloads_) * tiling_.shared.overlap_bytes()) +
           (tiling_.looks_ahead ? 0.01 * bytes_ : 0);
  }

  Tiling tiling_;
  TileShape tile_;
  Sample sample_;
  double steps_;
  double values_;  // of a holder
  double bytes_;
  int reloads_;
  double share_of_chip_;
};

}  // namespace

int bank_conflicts(const TileShape& tile, const Sample& sample) {
  const int banks = 128 / sample.value_bytes;
  std::array<int, warp_size> reads{};
  for (int lane = 0; lane < std::min(banks, tile.samples * tile.bands * tile.band_threads());
       ++lane) {
    const int band = lane / tile.band_threads();
    const int row = (band / tile.bands * static_cast<int>(sample.channels)) + (band % tile.bands);
    ++reads.at(((row * tile.pitch) + (lane % tile.band_threads())) % banks);
  }
  return std::ranges::max(reads);
}

double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip) {
  return Round(tiling, sample, chip).clocks_a_byte();
}

}  // namespace streamlap::kernels::loss
