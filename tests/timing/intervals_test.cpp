#include "streamlap/detail/timing/intervals.hpp"

#include <array>
#include <random>

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "streamlap/detail/timing/kernel_times.hpp"
#include "streamlap/detail/timing/timeline.hpp"

namespace streamlap {
namespace {

using enum ActivityKind;
using ::testing::Optional;

TEST(Overlap, IsZeroInTurnAndOneWhenAllIsHidden) {
  EXPECT_THAT(overlap_of(Trace{{h2d, 0, 10}, {kernel, 10, 12}, {d2h, 12, 17}}).overlap,
              Optional(0));
  EXPECT_THAT(overlap_of(Trace{{h2d, 0, 10}, {kernel, 1, 3}, {d2h, 2, 7}}).overlap, Optional(1));
}

TEST(KernelTimes, AddsUpEachKernelUnderItsBareName) {
  const char* sums = "void a::(anonymous namespace)::sums<float, (a::Mode)1>(a::Batch<float>)";
  const Trace trace{{kernel, 0, 1500, 0, 0, sums},
                    {ActivityKind::memset, 2000, 9000},
                    {kernel, 9000, 9200, 0, 0, "plain_c"},
                    {kernel, 10'000, 12'000, 0, 0, sums},
                    {kernel, 12'000, 16'000, 0, 0, "void a::sums<double>(double*)"}};
  EXPECT_EQ(kernel_times(trace), "sums 3.5 (2 launches); plain_c 0.2; sums#2 4.0");
  EXPECT_EQ(kernel_times(std::span(trace).first(2)), "");
}

TEST(Overlap, TakesOurMoversAsCopies) {
  const auto ours = [](const std::string& name) {
    return "streamlap::(anonymous namespace)::" + name + "(streamlap::Moves)";
  };
  const Overlap overlap =
      overlap_of(with_movers_as_copies({{kernel, 0, 9000, 0, 0, ours("upload_kernel")},
                                        {kernel, 1000, 3000, 0, 1, "mine::upload_kernel(float*)"},
                                        {kernel, 4000, 8000, 0, 2, ours("download_kernel")}}));
  EXPECT_DOUBLE_EQ(overlap.busy.h2d.count(), 9);
  EXPECT_DOUBLE_EQ(overlap.busy.kernel.count(), 2);
  EXPECT_DOUBLE_EQ(overlap.busy.d2h.count(), 4);
}

TEST(Limit, OfAKernelOnHostMemoryIsWhatItWaitsFor) {
  const auto limit = [](Memory memory, double link, double kernel_alone) {
    const Shape shape{4096, {{"in", Role::in, 8}, {"out", Role::out, 4}}};
    return limit_of(make_plan(shape, {Schedule::zero_copy, memory, 4, 4}),
                    overlap_of(Trace{{kernel, 0, 95'000}}),
                    {Microseconds(link), Microseconds(kernel_alone)}, Microseconds(100));
  };
  EXPECT_EQ(limit(Memory::mapped, 90, 5), "h2d");
  EXPECT_EQ(limit(Memory::mapped, 20, 90), "kernel");
  EXPECT_EQ(limit(Memory::staged, 90, 5), "h2d");
  EXPECT_EQ(limit(Memory::staged, 40, 5), "host");
}

TEST(Overlap, IsEmptyWhenOnlyOneKindRan) {
  const Overlap overlap =
      overlap_of(Trace{{kernel, 0, 10}, {kernel, 5, 20}, {device_copy, 0, 20}, {memset, 0, 20}});
  EXPECT_FALSE(overlap.overlap);
  EXPECT_FALSE(overlap.compute_overlap);
  EXPECT_DOUBLE_EQ(overlap.busy.kernel.count(), 0.02);
}

TEST(Overlap, AgreesWithCountingEveryNanosecond) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    Trace trace;
    std::array<std::array<bool, 3>, 300> running{};
    for (int count = 0; count < 12; ++count) {
      const std::uint64_t start = random() % 250;
      const Activity& activity = trace.emplace_back(
          Activity{static_cast<ActivityKind>(random() % 3), start, start + (random() % 50)});
      for (auto ns = activity.start_ns; ns < activity.end_ns; ++ns)
        running.at(ns).at(static_cast<std::size_t>(activity.kind)) = true;
    }
    const auto counted = [&](auto holds) {
      return static_cast<double>(std::ranges::count_if(running, holds)) / 1000;
    };
    const Overlap overlap = overlap_of(trace);
    ASSERT_DOUBLE_EQ(overlap.busy.d2h.count(), counted([](auto on) { return on[2]; }));
    ASSERT_DOUBLE_EQ(overlap.busy_union.count(),
                     counted([](auto on) { return on[0] || on[1] || on[2]; }));
    ASSERT_DOUBLE_EQ(overlap.copy_compute.count(),
                     counted([](auto on) { return on[1] && (on[0] || on[2]); }));
  }
}

TEST(Limit, IsTheBusiestEngineOnlyIfItIsBusyEnough) {
  const BusyTimes busy{Microseconds(10), Microseconds(20), Microseconds(71)};
  EXPECT_EQ(limit_of(busy, Microseconds(100), true), "d2h");
  EXPECT_EQ(limit_of(busy, Microseconds(110), true), "host");
  EXPECT_EQ(limit_of(busy, Microseconds(110), false), "serial");
  EXPECT_EQ(limit_of(busy, Microseconds(110), false, Microseconds(75)), "launch");
  EXPECT_EQ(limit_of(busy, Microseconds(200), false), "launch");
}

TEST(Timeline, KeepsNanosecondsOfALateClock) {
  constexpr std::uint64_t now = 1'800'000'000'000'000'000;
  const auto file = nlohmann::json::parse(chrome_trace(
      {{h2d, now, now + 5, 0, 7}, {kernel, now + 1, now + 2501, 0, 8, "k<\"x\">"}}, "a/b:1"));
  const auto& event = file["traceEvents"][1];
  EXPECT_EQ(event["name"], "k<\"x\">");
  EXPECT_EQ(event["ts"], 0.001);
  EXPECT_EQ(event["dur"], 2.5);
  EXPECT_EQ(event["tid"], 8);
  EXPECT_EQ(timeline_file_name("../a/b:1"), "---a-b-1.json");
}

}  // namespace
}  // namespace streamlap
