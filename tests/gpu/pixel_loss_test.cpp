#include "bench/workloads/pixel_loss.hpp"

#include <bit>

#include "tests/gpu/gpu_test.hpp"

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
                              {1, 4, 40, 40, 0.4, std::bit_cast<double>(~std::uint64_t{0})});
    EXPECT_THROW(testing::run_whole(workload), WrongResult);
  }
}

TEST_F(GpuLargeLoss, FusedVariantsGiveTheSameBitsOnEverySchedule) {
  for (const LossVariant variant : fused_variants) {
    for (const LossInputs inputs : {LossInputs{11, 16, 64, 96}, {7, 3, 33, 37}}) {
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
}

}  // namespace
}  // namespace streamlap::bench
