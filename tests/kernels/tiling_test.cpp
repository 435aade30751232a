#include "kernels/pixel_loss/tiling.hpp"

#include <algorithm>
#include <set>

#include <gmock/gmock.h>

#include "tests/kernels/draws.hpp"

namespace streamlap::kernels::loss {
namespace {

constexpr Chip h100{132, 227 << 10};

Sample floats(std::size_t channels, std::size_t pixels) { return {channels, pixels, 4}; }

void expect_every_value_covered(const Tiling& tiling, const Sample& sample) {
  const std::size_t in_a_round = static_cast<std::size_t>(tiling.tiles) * tiling.pixels;
  EXPECT_GE(tiling.rounds * in_a_round, sample.pixels);
  EXPECT_LT((tiling.rounds - 1) * in_a_round, sample.pixels);
  EXPECT_GE(tiling.shape.channels(), sample.channels);
  EXPECT_EQ(tiling.samples * tiling.shape.threads(), tiling.team_threads);
}

void expect_to_fit(const Tiling& tiling, const Sample& sample, const Chip& chip) {
  const SharedLayout& shared = tiling.shared;
  EXPECT_GE(shared.mailbox, tiling.samples * sample.channels * tiling.pixels * sample.value_bytes);
  EXPECT_TRUE(std::ranges::is_sorted(
      std::array{shared.mailbox, shared.tables,
                 shared.tables + (tiling.samples * shared.table_bytes), shared.team_bytes}));
  EXPECT_LE(tiling.shared_bytes(), chip.shared_bytes);
  EXPECT_LE(tiling.teams * tiling.team_threads, most_block_threads);
}

// A team that waited for one that is not resident would wait for ever.
void expect_no_deadlock(const Tiling& tiling, const Chip& chip) {
  EXPECT_LE(tiling.blocks, chip.multiprocessors);
  EXPECT_LE(tiling.tiles, chip.cooperative_launch ? tiling.teams * tiling.blocks : 1);
  // The load queue takes the teams in turn, so in a walk they must all be on the same sample.
  EXPECT_TRUE(tiling.rounds == 1 || tiling.tiles == tiling.teams * tiling.blocks);
  EXPECT_GE(tiling.warps_loading, 1);
}

void expect_room_on_the_board(const Tiling& tiling, const Sample& sample) {
  EXPECT_LE(tiling.board_start(2) * 2 * sample.value_bytes,
            most_board_bytes(sample.channels, sample.pixels, sample.value_bytes));
  if (tiling.tiles == 1) return;
  EXPECT_GE(tiling.loss_entries, tiling.tiles);
  EXPECT_GT(tiling.line_entries, sample.channels);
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
    const Tiling tiling = plan_tiling(sample, chip);
    paths.insert(tiling.path);
    if (tiling.path == LossPath::two_passes) {
      EXPECT_FALSE(chip.cooperative_launch);
      continue;
    }
    expect_every_value_covered(tiling, sample);
    expect_to_fit(tiling, sample, chip);
    expect_no_deadlock(tiling, chip);
    expect_room_on_the_board(tiling, sample);
  }
  EXPECT_EQ(paths.size(), 4);
}

TEST(LossTiling, ThePathFollowsTheSamplesSize) {
  EXPECT_EQ(plan_tiling(floats(8, 49), h100).path, LossPath::one_tile);
  EXPECT_GT(plan_tiling(floats(8, 49), h100).samples, 1);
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

TEST(LossTiling, TheGradientChangesNoTile) {
  for (const Sample sample : {floats(3, 65536), floats(21, 103041), floats(256, 4096)}) {
    const Tiling alone = plan_tiling(sample, h100);
    const Tiling both = plan_tiling({sample.channels, sample.pixels, 4, true}, h100);
    EXPECT_EQ(alone.pixels, both.pixels);
    EXPECT_EQ(alone.shape.groups, both.shape.groups);
  }
}

TEST(LossTiling, WhatNoTileCanHoldTakesTwoPasses) {
  EXPECT_EQ(plan_tiling(floats(100'000, 64), h100).path, LossPath::two_passes);
  EXPECT_EQ(plan_tiling(floats(4, std::size_t{1} << 31U), h100).path, LossPath::two_passes);
}

}  // namespace
}  // namespace streamlap::kernels::loss
