#include <numeric>

#include "bench/workloads/box_filter.hpp"
#include "bench/workloads/fdtd.hpp"
#include "bench/workloads/vector_sum.hpp"
#include "kernels/vector_sum/vector_sum.hpp"
#include "streamlap/errors.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/kernels/draws.hpp"

namespace streamlap::bench {
namespace {

using GpuKernels = testing::GpuTest;

void expect_right(auto workload) { EXPECT_NO_THROW(testing::run_whole(workload)); }

template <class Kind>
void expect_right_on_every_schedule(auto... arguments) {
  for (const PlanSpec& spec : testing::assorted_specs(Kind(arguments...).shape())) {
    EXPECT_NO_THROW(testing::run_planned(std::make_unique<Kind>(arguments...), spec))
        << describe(spec);
  }
}

TEST_F(GpuKernels, VectorSumAtAnySizeAndAlignment) {
  for (const std::size_t size : {1, 5, 1023, 1024, 70001}) {
    for (const std::size_t offset : {0, 1, 2, 3}) {
      SCOPED_TRACE(::testing::Message() << size << " from " << offset);
      expect_right(VectorSum({size, 0, false, offset}));
      expect_right(VectorSum({size, 37, false, offset}));
      expect_right(VectorSum({size, 0, true, offset}));
    }
  }
}

TEST_F(GpuKernels, VectorSumOfArraysThatAreAlignedDifferently) {
  constexpr std::size_t size = 10'000;
  const PinnedBuffer<std::uint32_t> memory((3 * size) + 3);
  std::iota(memory.begin(), memory.end(), 0U);
  const auto from = [&](std::size_t first) { return std::span(memory).subspan(first, size); };
  const auto sums = from((2 * size) + 3);
  kernels::vector_sum({from(0), from(size + 1), sums}, {}, nullptr);
  synchronize_stream(nullptr);
  EXPECT_NO_THROW(
      expect_values("c", sums, [](std::size_t index) { return (2 * index) + size + 1; }));
  EXPECT_EQ(std::span(memory)[(2 * size) + 2], (2 * size) + 2);
}

TEST_F(GpuKernels, VectorSumOnEverySchedule) {
  for (const std::size_t size : {3, 100'003})
    expect_right_on_every_schedule<VectorSum>(SumSettings{size});
}

TEST_F(GpuKernels, BoxFilterAtAnyWidthAndHeight) {
  for (const BoxVariant variant : box_variants) {
    for (const Image image :
         {Image{1, 1}, {3, 4}, {1, 70}, {70, 1}, {33, 31}, {531, 67}, {1040, 150}}) {
      SCOPED_TRACE(::testing::Message()
                   << variant.name << ' ' << image.width << 'x' << image.height);
      expect_right(BoxFilter(variant, image));
    }
  }
}

// Rows of an odd width begin at every alignment. A warp covers 512 pixels, and a thread 16.
TEST_F(GpuKernels, TunedBoxFilterOffAlignment) {
  for (const std::size_t width : {15, 17, 31, 33, 47, 511, 513, 527, 529, 543, 545}) {
    SCOPED_TRACE(width);
    expect_right(BoxFilter(box_fastest, {width, 17}));
  }
  expect_right(BoxFilter(box_fastest, {1555, 140}));
}

TEST_F(GpuKernels, BoxFilterAtAnyRadiusThatFits) {
  for (const int radius : {0, 1, 16, 100}) {
    expect_right(BoxFilter(box_any_radius, {35, 3}, radius));
    expect_right(BoxFilter(box_variants[0], {35, 3}, radius));
  }
  BoxFilter too_wide(box_any_radius, {8, 8}, 256);
  EXPECT_THAT([&] { testing::run_whole(too_wide); },
              ::testing::ThrowsMessage<Unsupported>(
                  ::testing::ContainsRegex("295936 bytes, and .* [0-9]+ bytes")));
}

TEST_F(GpuKernels, TunedBoxFilterAtRandomRadiiAndSizes) {
  testing::Draws draws;
  for (int draw = 0; draw < 60; ++draw) {
    const std::size_t step = draws.one_of({1, 1, 16});
    const Image image{step * draws.up_to(4000 / step), draws.up_to(100)};
    const int radius = static_cast<int>(draws.up_to(200)) - 1;
    SCOPED_TRACE(::testing::Message() << image.width << 'x' << image.height << ", r = " << radius);
    expect_right(BoxFilter(box_fastest_at_any_radius, image, radius));
  }
}

// The kernel changes after 16, and its division after 90.
TEST_F(GpuKernels, TunedBoxFilterAtTheEndsOfEachKernelsRadii) {
  for (const int radius : {0, 16, 17, 90, 91, kernels::largest_box_radius}) {
    SCOPED_TRACE(radius);
    expect_right(BoxFilter(box_fastest_at_any_radius, {2101, 3}, radius));
  }
  BoxFilter too_wide(box_fastest_at_any_radius, {8, 8}, kernels::largest_box_radius + 1);
  EXPECT_THROW(testing::run_whole(too_wide), std::invalid_argument);
}

TEST_F(GpuKernels, BoxFilterInBandsWithHalos) {
  expect_right_on_every_schedule<BoxFilter>(box_fastest_at_any_radius, Image{531, 40}, 7);
  expect_right_on_every_schedule<BoxFilter>(box_fastest_at_any_radius, Image{531, 40}, 20);
  expect_right_on_every_schedule<BoxFilter>(box_fastest, Image{531, 40});
  expect_right_on_every_schedule<BoxFilter>(box_any_radius, Image{40, 9}, 7);
}

TEST_F(GpuKernels, FdtdGivesTheReferencesBitsAtEveryStep) {
  for (const bool many_steps : {false, true}) {
    for (const FdtdSettings settings :
         {FdtdSettings{1, 3}, {2, 3}, {3, 5}, {1024, 260}, {1025, 70}, {3001, 130}}) {
      SCOPED_TRACE(::testing::Message() << settings.cells << " cells, " << many_steps);
      expect_right(Fdtd({settings.cells, settings.steps, many_steps}));
    }
  }
}

TEST_F(GpuKernels, FdtdOnEverySchedule) {
  expect_right_on_every_schedule<Fdtd>(FdtdSettings{2100, 23, true});
}

}  // namespace
}  // namespace streamlap::bench
