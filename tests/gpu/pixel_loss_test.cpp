#include "bench/workloads/pixel_loss.hpp"

#include <bit>
#include <set>

#include "kernels/pixel_loss/pixel_loss.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/kernels/draws.hpp"

namespace streamlap::bench {
namespace {

using kernels::LossInputs;
using enum LossVariant;
using GpuLoss = testing::GpuTest;
// Too slow for the sanitizers, which leave this suite out.
using GpuLargeLoss = testing::GpuTest;

constexpr std::initializer_list<LossVariant> fused_variants{fused_static, fused_dynamic, fused,
                                                            fused_backward};
constexpr std::initializer_list<LossVariant> all_variants{stepwise,      thrust, fused_static,
                                                          fused_dynamic, fused,  fused_backward};

void expect_right(const LossInputs& inputs,
                  std::initializer_list<LossVariant> variants = all_variants) {
  for (const LossVariant variant : variants) {
    SCOPED_TRACE(::testing::Message() << loss_variant_names.at(static_cast<std::size_t>(variant))
                                      << ' ' << inputs.samples << 'x' << inputs.channels << 'x'
                                      << inputs.height << 'x' << inputs.width);
    PixelLoss<float> in_float(variant, inputs);
    PixelLoss<double> in_double(variant, inputs);
    EXPECT_NO_THROW(testing::run_whole(in_float));
    EXPECT_NO_THROW(testing::run_whole(in_double));
  }
}

kernels::Chip within_card(kernels::Chip chip) {
  const kernels::Chip card = kernels::current_chip();
  chip.multiprocessors = std::min(chip.multiprocessors, card.multiprocessors);
  chip.shared_bytes = std::min(chip.shared_bytes, card.shared_bytes);
  return chip;
}

// Returns the label of the path that ran.
template <class T>
std::string expect_right_within(kernels::Chip chip, LossVariant variant, const LossInputs& inputs) {
  chip = within_card(chip);
  SCOPED_TRACE(::testing::Message()
               << inputs.samples << 'x' << inputs.channels << 'x' << inputs.pixels() << " of "
               << sizeof(T) << " bytes, on " << chip.multiprocessors << " x " << chip.shared_bytes
               << " bytes, variant " << static_cast<int>(variant));
  PixelLoss<T> workload(variant, inputs, chip);
  EXPECT_NO_THROW(testing::run_whole(workload));
  return workload.row_label();
}

// A chip of a few multiprocessors takes every path at sizes that the sanitizers can afford.
std::set<std::string> paths_of_random_shapes(int count, int max_multiprocessors,
                                             std::size_t max_values) {
  testing::Draws draws;
  std::set<std::string> paths;
  for (int draw = 0; draw < count; ++draw) {
    LossInputs inputs{.channels = draws.up_to(512), .common_offset = draws.one_of({0.0, 100.0})};
    const std::size_t max_pixels = max_values / inputs.channels;
    inputs.width = draws.up_to(draws.one_of({std::size_t{50}, max_pixels}));
    if (draws.one_of({true, false})) inputs.width = max_pixels / draws.up_to(8);
    inputs.height = draws.one_of({1, 4});
    inputs.width = std::max<std::size_t>(inputs.width / inputs.height, 1);
    inputs.samples = 2 + draws.up_to(std::min<std::size_t>(
                             3 + (2 * max_values / inputs.sample_elements()), 2000));
    const kernels::Chip chip{static_cast<int>(draws.up_to(max_multiprocessors)) + 1,
                             draws.one_of({64 << 10, 99 << 10, 227 << 10})};
    const LossVariant variant = draws.one_of({fused, fused_backward});
    paths.insert(draw % 4 == 0 ? expect_right_within<double>(chip, variant, inputs)
                               : expect_right_within<float>(chip, variant, inputs));
  }
  return paths;
}

const auto every_fused_path =
    ::testing::IsSupersetOf({"on chip", "one tile a sample", "walk back"});

TEST_F(GpuLoss, RandomShapesOnSmallChips) {
  EXPECT_THAT(paths_of_random_shapes(48, 4, 100'000), every_fused_path);
}

TEST_F(GpuLargeLoss, RandomShapes) {
  EXPECT_THAT(paths_of_random_shapes(120, 256, 1'000'000), every_fused_path);
}

TEST_F(GpuLargeLoss, StaysOnChipWithLessSharedMemory) {
  for (const int kibibytes : {64, 99}) {
    for (const LossInputs inputs :
         {LossInputs{9, 16, 128, 128}, {9, 3, 255, 255}, {5, 256, 32, 32}, {5, 512, 14, 14}}) {
      for (const LossVariant variant : {fused, fused_backward}) {
        EXPECT_EQ(expect_right_within<float>({1000, kibibytes << 10}, variant, inputs), "on chip");
      }
    }
  }
}

TEST_F(GpuLoss, FixedTilesWhereSamplesFillThem) {
  if (kernels::current_chip().shared_bytes < (160 << 10))
    GTEST_SKIP() << "two do not fit this card";
  for (const LossVariant variant : {fused, fused_backward}) {
    for (const LossInputs inputs : {LossInputs{9, 16, 64, 48}, {9, 13, 50, 60}}) {
      EXPECT_EQ(expect_right_within<float>({8, 227 << 10}, variant, inputs),
                "on chip, fixed tiles");
      EXPECT_EQ(expect_right_within<double>({8, 227 << 10}, variant, inputs),
                "on chip, fixed tiles");
    }
  }
}

TEST_F(GpuLoss, WithoutCooperativeLaunchesOrRoomForATile) {
  EXPECT_EQ(expect_right_within<float>({4, 64 << 10, false}, fused_backward, {5, 8, 100, 101}),
            "walk back");
  EXPECT_EQ(expect_right_within<float>({4, 64 << 10}, fused_backward, {2, 5000, 3, 3}),
            "two passes");
}

TEST_F(GpuLoss, ALargeAllReduceIsAReduceScatter) {
  for (const LossVariant variant : {fused, fused_backward})
    EXPECT_EQ(expect_right_within<float>({12, 64 << 10}, variant, {3, 300, 15, 15}), "on chip");
}

// There are enough samples to use each buffer of the workspace with both parities.
TEST_F(GpuLoss, BlocksThatLookAheadIntoStagesThatOverlap) {
  const kernels::Chip chip = within_card({14, 64 << 10});
  for (const LossVariant variant : {fused, fused_backward}) {
    for (const std::size_t channels : {200, 3}) {
      // The cost model decides which widths those are.
      LossInputs inputs{10, channels, 1, (60'000 / channels) | 1U};
      for (;; inputs.width += 2 * (inputs.width / 100)) {
        const kernels::loss::Tiling tiling = kernels::loss::plan_tiling(
            {channels, inputs.width, sizeof(float), variant == fused_backward}, chip);
        ASSERT_EQ(tiling.path, kernels::LossPath::on_chip) << "no width looks ahead";
        if (tiling.looks_ahead && tiling.shared.overlap_bytes() > 0) break;
      }
      expect_right_within<float>(chip, variant, inputs);
    }
  }
}

// Returns the paddings of the rows that took that way. Each block uses its stages again, and the
// last tile is short.
template <class T>
std::set<int> paddings_of_staged_stores() {
  const kernels::Chip chip = within_card({2, 64 << 10});
  std::set<int> paddings;
  for (const std::size_t channels : {1, 2, 13}) {
    for (const std::size_t width : {2, 5, 8}) {
      const kernels::loss::Tiling tiling =
          kernels::loss::plan_tiling({channels, width, sizeof(T), true}, chip);
      if (!tiling.staged_store) continue;
      paddings.insert(tiling.tile.pitch - tiling.tile.pixels);
      const std::size_t samples = (std::size_t{9} * tiling.tile.samples) + 1;
      expect_right_within<T>(chip, fused_backward, {samples, channels, 1, width});
    }
  }
  return paddings;
}

TEST_F(GpuLoss, StagedStoresOfTheGradient) {
  EXPECT_THAT(paddings_of_staged_stores<float>(), ::testing::IsSupersetOf({0, 4}));
  EXPECT_THAT(paddings_of_staged_stores<double>(), ::testing::Contains(0));
}

TEST_F(GpuLoss, AStageThatTakesSeveralRoundsOfStores) {
  const kernels::Chip chip = within_card({2, 227 << 10});
  if (chip.shared_bytes < (227 << 10)) GTEST_SKIP() << "this card's stages may be too small";
  const kernels::loss::Tiling tiling =
      kernels::loss::plan_tiling({13, 5, sizeof(float), true}, chip);
  ASSERT_TRUE(tiling.staged_store);
  ASSERT_GT(tiling.tile.samples * 13 * 5, 16 * kernels::loss::consumer_threads);
  expect_right_within<float>(chip, fused_backward,
                             {(std::size_t{9} * tiling.tile.samples) + 1, 13, 1, 5});
}

TEST_F(GpuLoss, OnePixel) { expect_right({3, 4, 1, 1}); }

TEST_F(GpuLoss, EmptyClasses) {
  expect_right({2, 5, 9, 12, 0.0});
  expect_right({2, 5, 9, 12, 1.0});
}

TEST_F(GpuLoss, OddShapes) {
  for (const LossInputs inputs : {LossInputs{2, 1, 3, 3},
                                  {3, 7, 33, 37},
                                  {2, 16, 40, 52},
                                  {1, 31, 5, 5},
                                  {2, 32, 7, 4},
                                  {2, 70, 35, 31}}) {
    expect_right(inputs);
  }
}

TEST_F(GpuLoss, ALargeCommonOffset) { expect_right({2, 16, 32, 40, 0.4, 1e4}); }

TEST_F(GpuLoss, NanInTheFeaturesFailsVerificationAndDoesNotHang) {
  for (const LossVariant variant : fused_variants) {
    PixelLoss<float> workload(variant,
                              {1, 4, 200, 200, 0.4, std::bit_cast<double>(~std::uint64_t{0})});
    EXPECT_THROW(testing::run_whole(workload), WrongResult);
  }
}

TEST_F(GpuLargeLoss, FusedVariantsGiveTheSameBitsOnEverySchedule) {
  for (const LossVariant variant : fused_variants) {
    for (const LossInputs inputs :
         {LossInputs{11, 16, 64, 96}, {7, 3, 33, 37}, {700, 5, 7, 7}, {7, 21, 97, 97}}) {
      PixelLoss<float> whole(variant, inputs);
      const testing::Bytes expected = testing::run_whole(whole);
      for (const PlanSpec& spec : testing::assorted_specs(whole.shape())) {
        EXPECT_TRUE(testing::run_planned(std::make_unique<PixelLoss<float>>(variant, inputs),
                                         spec) == expected)
            << describe(spec);
      }
    }
  }
}

TEST_F(GpuLargeLoss, MoreSamplesThanAGridHasRows) {
  expect_right({65'600, 2, 2, 3}, {thrust, fused_static, fused_dynamic, fused, fused_backward});
  PixelLoss<float> one_at_a_time(stepwise, {65'600, 2, 2, 3});
  EXPECT_NO_THROW(testing::run_whole(one_at_a_time));
}

TEST_F(GpuLargeLoss, SamplesThatSpanTheChipOrExceedIt) {
  expect_right({5, 16, 256, 256, 0.4, 1000});
  expect_right({3, 2, 600, 601}, fused_variants);
  expect_right({2, 2, 1024, 1024}, fused_variants);
  expect_right({2, 9, 1023, 1025}, fused_variants);
}

}  // namespace
}  // namespace streamlap::bench
