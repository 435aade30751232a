#include "kernels/pixel_loss/copy_plan.hpp"

#include <gtest/gtest.h>

#include "tests/kernels/draws.hpp"

namespace streamlap::kernels::loss {
namespace {

// One tile's copy, somewhere in a batch.
struct TileCopy {
  Sample sample;
  Tiling tiling;
  CopyPlan plan;
  std::uintptr_t address;

  [[nodiscard]] int rows() const { return tiling.tile.samples * static_cast<int>(sample.channels); }
  [[nodiscard]] int runs() const { return plan.is_one_run ? 1 : rows(); }
  [[nodiscard]] int run_bytes() const {
    return rows() / runs() * tiling.tile.pixels * sample.value_bytes;
  }
  [[nodiscard]] int misalignment(int run) const {
    return static_cast<int>((address + (run * sample.pixels * sample.value_bytes)) % vector_bytes);
  }
  // Where a vector lands in its stage.
  [[nodiscard]] int offset(int run, int column) const {
    return misalignment(0) + (run * tiling.tile.pitch * sample.value_bytes) - misalignment(run) +
           (column * vector_bytes);
  }
  [[nodiscard]] int pieces() const { return plan.is_one_run ? plan.columns.value() : runs(); }
  [[nodiscard]] int start_of(int piece) const {
    return plan.is_one_run ? offset(0, piece) : offset(piece, 0);
  }
  [[nodiscard]] int end_of(int piece) const {
    return plan.is_one_run ? offset(0, piece + 1) : offset(piece, plan.columns.value());
  }
};

std::vector<TileCopy> random_copies() {
  testing::Draws draws;
  std::vector<TileCopy> copies;
  for (int draw = 0; draw < 100; ++draw) {
    Sample sample{draws.up_to(512), 0, draws.one_of({4, 8})};
    sample.pixels = draws.up_to((16 << 20) / sample.channels) * draws.one_of({1, 4});
    for (const Tiling& tiling : all_tilings(sample, {132, draws.one_of({64, 227}) << 10})) {
      const std::uintptr_t features = draws.one_of({0, 1, 2, 3}) * sample.value_bytes;
      const std::size_t before = (draws.up_to(9) * sample.channels * sample.pixels) +
                                 (draws.up_to(9) * tiling.tile.pixels);
      copies.push_back({sample, tiling, plan_copy(sample, tiling, features),
                        features + (before * sample.value_bytes)});
    }
  }
  return copies;
}

TEST(LossCopyPlan, VectorsCoverEveryRunAndStayInTheStage) {
  for (const TileCopy& copy : random_copies()) {
    for (const int run : {0, copy.runs() / 2, copy.runs() - 1}) {
      ASSERT_GE(copy.plan.columns.value() * vector_bytes,
                copy.misalignment(run) + copy.run_bytes());
      ASSERT_EQ(copy.misalignment(run), copy.misalignment(run + copy.plan.period));
      ASSERT_LE(copy.offset(run, copy.plan.columns.value()), copy.tiling.shared.values_bytes);
    }
  }
}

TEST(LossCopyPlan, WhatIsCopiedEarlyAvoidsTheOverlap) {
  int overlapping = 0;
  for (const TileCopy& copy : random_copies()) {
    const SharedLayout& shared = copy.tiling.shared;
    if (shared.overlap_bytes() == 0) continue;
    ++overlapping;
    const int early_in_first = std::min(copy.plan.cuts[0], copy.pieces());
    ASSERT_TRUE(early_in_first == 0 || copy.end_of(early_in_first - 1) <= shared.values_step);
    ASSERT_GE(copy.start_of(copy.plan.cuts[1]), shared.overlap_bytes());
  }
  EXPECT_GT(overlapping, 100);
}

}  // namespace
}  // namespace streamlap::kernels::loss
