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
        steps_(tile_.steps(sample.value_bytes)),
        values_(steps_ * tile_.rows),
        bytes_(static_cast<double>(sample.channels * sample.pixels) * tile_.samples *
               sample.value_bytes / tiling.parts),
        later_passes_(sample.with_gradient ? 2 : 1),
        reloads_((tiling.tiles - 1) * later_passes_),
        share_of_chip_(1.0 * tiling.blocks / chip.multiprocessors) {}

  [[nodiscard]] double clocks_a_byte() const {
    const double work = holders_work();
    // The longer of the two, and a little more where they are close.
    const double round =
        std::pow(std::pow(work + waits_for_reloads(), 4) + std::pow(memory(), 4), 0.25);
    // Nothing overlaps the work on a block's last tile.
    constexpr double usual_bytes_a_block = 1 << 20;
    return (round / (bytes_ * share_of_chip_)) +
           (0.46 * work / tiling_.tiles / usual_bytes_a_block);
  }

 private:
  [[nodiscard]] double holders_work() const {
    const double load = 750 + (14 * values_ * bank_conflicts(tile_, sample_));
    const double sums =
        540 + (30 * values_) + (13 * tile_.rows * std::min(tile_.log_group_lanes + 1, 3));
    const double hinges =
        450 + (10 * values_) + (46 * steps_) + (tile_.bands > 1 ? 250 + (20 * tile_.bands) : 0);
    const int tiles = tiling_.tiles;
    const double loss = ((tiles + reloads_) * load) + (tiles * (sums + hinges)) + exchange();
    if (!sample_.with_gradient) return loss;
    return loss + (tiles * sums) + ((tiles - 1) * hinges) + exchange() + stores();
  }

  [[nodiscard]] double exchange() const {
    const double in_block =
        330 + (0.25 * tile_.samples * tile_.entries() * (tile_.groups + 3)) + (3 * tile_.groups);
    if (tiling_.parts == 1) return in_block;
    return in_block + 2100 + (35 * std::min(tiling_.parts, 64)) + (tiling_.board.relays ? 650 : 0);
  }

  // Those that fill only part of a sector cost the most.
  [[nodiscard]] double stores() const {
    constexpr int sector_values = 8;
    double factor = 1;
    if ((1 << tile_.log_group_lanes) < sector_values)
      factor += 12.0 / std::min({tile_.lanes(), tile_.pixels, warp_lanes});
    if (sample_.pixels % sector_values != 0 || tile_.pixels % sector_values != 0)
      factor += (17.0 / tile_.pixels) + (tile_.lanes() > warp_lanes ? 1.3 : 0);
    return (0.025 * bytes_ * factor) + (tiling_.tiles * values_);
  }

  [[nodiscard]] double waits_for_reloads() const {
    constexpr std::array a_byte_by_slots{0.054, 0.021, 0.005, 0.005};
    return reloads_ * (bytes_ / tiling_.tiles) * a_byte_by_slots.at(tiling_.slots - 1);
  }

  [[nodiscard]] double memory() const {
    constexpr double bytes_a_clock = 11.75;
    constexpr double tiles_in_l2 = 0.3;
    const int tiles = tiling_.tiles;
    const double misses = tiles == 1 ? 0 : reloads_ - (later_passes_ * tiles_in_l2);
    const double masks = (1 + (1.0 * reloads_ / tiles)) /
                         static_cast<double>(sample_.channels * sample_.value_bytes);
    const double row_ends =
        std::cmp_equal(tile_.pitch, sample_.pixels) ? 1 : 1 + (3.4 / tile_.pixels);
    const double traffic = bytes_ * (later_passes_ + (misses / tiles) + masks) * row_ends;
    // A single slot is idle while the holders empty it.
    return (traffic * share_of_chip_ / bytes_a_clock) +
           (tiling_.slots == 1 ? 1000 * (tiles + reloads_) : 0);
  }

  Tiling tiling_;
  TileShape tile_;
  Sample sample_;
  double steps_;
  double values_;  // of a holder
  double bytes_;
  int later_passes_;
  int reloads_;
  double share_of_chip_;
};

}  // namespace

int bank_conflicts(const TileShape& tile, const Sample& sample) {
  const int banks = 128 / sample.value_bytes;
  std::array<int, warp_lanes> reads{};
  for (int lane = 0; lane < std::min(banks, tile.samples * tile.bands * tile.lanes()); ++lane) {
    const int band = lane / tile.lanes();
    const int row = (band / tile.bands * static_cast<int>(sample.channels)) + (band % tile.bands);
    ++reads.at(((row * tile.pitch) + (lane % tile.lanes())) % banks);
  }
  return std::ranges::max(reads);
}

double cost_of(const Tiling& tiling, const Sample& sample, const Chip& chip) {
  return Round(tiling, sample, chip).clocks_a_byte();
}

}  // namespace streamlap::kernels::loss
