#include "kernels/pixel_loss/tiling.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <gmock/gmock.h>

#include "tests/kernels/draws.hpp"

namespace streamlap::kernels::loss {
namespace {

constexpr Chip h100{132, 227 << 10};

Sample floats(std::size_t channels, std::size_t pixels) { return {channels, pixels, 4}; }

void expect_every_value_covered(const Tiling& tiling, const Sample& sample) {
  const TileShape& tile = tiling.tile;
  EXPECT_GE(std::size_t{1} * tiling.blocks_per_sample * tiling.tiles_per_block * tile.pixels,
            sample.pixels);
  EXPECT_GE(tile.bands * tile.rows, sample.channels);
  EXPECT_LE(tile.bands, sample.channels);
  EXPECT_GE(tile.pixels_per_thread(sample.value_bytes) * tile.band_threads(), tile.pixels);
  EXPECT_LE(tile.samples * tile.bands * tile.band_threads(), consumer_threads);
  EXPECT_TRUE(tile.bands == 1 || can_share_channels(tile.rows));
}

void expect_to_fit(const Tiling& tiling, const Sample& sample, const Chip& chip) {
  const TileShape& tile = tiling.tile;
  const SharedLayout& shared = tiling.shared;
  const std::size_t rows = tile.samples * sample.channels;
  // A misaligned row's vectors reach past it.
  EXPECT_GE(shared.values_bytes,
            ((((rows - 1) * tile.pitch) + tile.pixels) * sample.value_bytes) + (2 * vector_bytes));
  EXPECT_GE(shared.pivots, tile.samples * tile.pixels);
  EXPECT_GE(shared.values, shared.headers + (tiling.stages * shared.header_bytes));
  // The producers support an overlap only between two stages.
  EXPECT_GE(shared.values_step, 0);
  EXPECT_GE(tiling.stages, 2);
  EXPECT_TRUE(shared.overlap_bytes() == 0 || tiling.stages == 2);
  EXPECT_LE(tiling.shared_bytes(), chip.shared_bytes);
}

// Whole vectors are copied, and those of two rows must not overlap unless the rows are one run.
void expect_rows_to_keep_their_alignment(const TileShape& tile, const Sample& sample) {
  const int vector_values = vector_bytes / sample.value_bytes;
  EXPECT_EQ(tile.pitch % vector_values, sample.pixels % vector_values);
  const bool is_one_run = std::cmp_equal(tile.pixels, sample.pixels) && tile.pitch == tile.pixels;
  EXPECT_TRUE(is_one_run || tile.pitch >= tile.pixels + vector_values - 1);
}

// A block that waited for one that is not resident would wait for ever.
void expect_no_deadlock(const Tiling& tiling, const Chip& chip) {
  EXPECT_LE(tiling.blocks, chip.multiprocessors);
  EXPECT_LE(tiling.blocks_per_sample, chip.cooperative_launch ? tiling.blocks : 1);
  // Looking ahead sums one tile, which must be all that the block has.
  EXPECT_TRUE(!tiling.looks_ahead || (tiling.tiles_per_block == 1 && tiling.blocks_per_sample > 1));
}

void expect_a_stage_to_store_from(const Tiling& tiling, const Sample& sample) {
  if (!tiling.staged_store) return;
  // Only the gradient's stores release such a stage.
  EXPECT_TRUE(sample.with_gradient);
  EXPECT_EQ(tiling.path, LossPath::one_tile);
  EXPECT_EQ(tiling.shared.overlap_bytes(), 0);
}

void expect_room_in_the_workspace(const Tiling& tiling, const Sample& sample) {
  const WorkspaceLayout& workspace = tiling.workspace;
  EXPECT_LE(workspace.entries() * 2 * sample.value_bytes,
            max_workspace_bytes(sample.channels, sample.pixels, sample.value_bytes));
  if (tiling.blocks_per_sample == 1) return;
  EXPECT_GE(workspace.loss_entries, tiling.blocks_per_sample);
  EXPECT_GE(workspace.readers * reads_per_thread(tiling.reducing_threads()),
            tiling.blocks_per_sample);
  EXPECT_GE(workspace.rows_per_block * (workspace.reduce_scatter ? tiling.blocks_per_sample : 1),
            tiling.tile.entries());
}

TEST(LossTiling, RandomSamplesAreCoveredAndFitTheirChip) {
  testing::Draws draws;
  std::set<LossPath> paths;
  for (int draw = 0; draw < 400; ++draw) {
    Sample sample{draws.up_to(512), 0, draws.one_of({4, 8})};
    sample.pixels = draws.up_to((64 << 20) / sample.channels) * draws.one_of({1, 4});
    sample.with_gradient = draws.one_of({true, false});
    const Chip chip{draws.one_of({1, 40, 82, 132, 300}), draws.one_of({64, 99, 227}) << 10,
                    draw % 8 != 0};
    SCOPED_TRACE(::testing::Message() << "draw " << draw);
    const LossPath path = plan_tiling(sample, chip).path;
    paths.insert(path);
    EXPECT_NE(path, LossPath::two_passes);
    for (const Tiling& tiling : all_tilings(sample, chip)) {
      expect_every_value_covered(tiling, sample);
      expect_to_fit(tiling, sample, chip);
      expect_rows_to_keep_their_alignment(tiling.tile, sample);
      expect_no_deadlock(tiling, chip);
      expect_a_stage_to_store_from(tiling, sample);
      expect_room_in_the_workspace(tiling, sample);
    }
  }
  EXPECT_EQ(paths.size(), 3);
}

TEST(LossTiling, TheHeadersExampleIsTrue) {
  const Tiling tiling = plan_tiling(floats(32, 16'384), h100);
  EXPECT_EQ(tiling.blocks, 128);
  EXPECT_EQ(tiling.blocks_per_sample, 16);
  EXPECT_EQ(tiling.producer_threads(), 4 * warp_size);
  EXPECT_EQ(tiling.stages, 2);
  EXPECT_EQ(tiling.tile.pixels, 1024);
  EXPECT_EQ(tiling.tile.bands, 4);
  EXPECT_EQ(tiling.tile.groups, 4);
  EXPECT_EQ(tiling.tile.band_threads(), 128);
  EXPECT_EQ(tiling.tile.rows, 8);
  EXPECT_EQ(tiling.tile.pixels_per_thread(4), 8);
}

TEST(LossTiling, ThePathFollowsTheSamplesSize) {
  EXPECT_EQ(plan_tiling(floats(8, 49), h100).path, LossPath::one_tile);
  EXPECT_GT(plan_tiling(floats(8, 49), h100).tile.samples, 1);
  EXPECT_EQ(plan_tiling(floats(16, 65536), h100).path, LossPath::on_chip);
  EXPECT_EQ(plan_tiling(floats(19, 524288), h100).path, LossPath::walk_back);
}

TEST(LossTiling, CardsWithLessSharedMemoryKeepASampleOnChip) {
  for (const Chip chip : {Chip{40, 64 << 10}, {82, 99 << 10}, {132, 64 << 10}, {132, 99 << 10}}) {
    for (const std::size_t channels : {1, 3, 16, 21, 64, 256, 512}) {
      const std::size_t pixels = chip.multiprocessors * chip.shared_bytes / 16 / channels;
      EXPECT_EQ(plan_tiling(floats(channels, pixels), chip).path, LossPath::on_chip)
          << channels << " channels on " << chip.multiprocessors << " x " << chip.shared_bytes;
    }
  }
  for (const int kibibytes : {64, 99}) {
    EXPECT_EQ(plan_tiling(floats(16, 65536), {132, kibibytes << 10}).path, LossPath::on_chip);
  }
}

TEST(LossTiling, EveryChannelCountHasATileOnTheSmallestChip) {
  for (std::size_t channels = 1; channels <= 512; channels += 7) {
    for (const std::size_t pixels : {1, 49, 1001}) {
      EXPECT_NE(plan_tiling({channels, pixels, 8, true}, {40, 64 << 10}).path, LossPath::two_passes)
          << channels << 'x' << pixels;
    }
  }
}

TEST(LossTiling, BlocksLookAheadWhereTheyWouldWaitMost) {
  EXPECT_TRUE(plan_tiling({64, 40'000, 4, true}, h100).looks_ahead);
  EXPECT_FALSE(plan_tiling(floats(64, 1024), h100).looks_ahead);
}

TEST(LossTiling, TheGradientOfShortRowsIsStaged) {
  EXPECT_TRUE(plan_tiling({18, 9, 4, true}, h100).staged_store);
  EXPECT_FALSE(plan_tiling({16, 256, 4, true}, h100).staged_store);
}

TEST(LossTiling, WhatNoTileCanHoldTakesTwoPasses) {
  EXPECT_EQ(plan_tiling(floats(100'000, 64), h100).path, LossPath::two_passes);
  EXPECT_EQ(plan_tiling(floats(4, std::size_t{1} << 31U), h100).path, LossPath::two_passes);
}

}  // namespace
}  // namespace streamlap::kernels::loss
