#include "streamlap/detail/runner/core_gauge.hpp"

#include <gtest/gtest.h>

namespace streamlap {
namespace {

TEST(CoreGauge, SetsEachRoundAgainstTheFastestSampleSoFar) {
  Microseconds loop{};
  CoreGauge gauge([&] { return loop; }, {});
  const auto round = [&](std::initializer_list<double> times) {
    for (const double time : times) {
      loop = Microseconds(time);
      gauge.sample();
    }
    return gauge.take_slowdown();
  };
  EXPECT_DOUBLE_EQ(round({4, 4}), 1);
  EXPECT_DOUBLE_EQ(round({4, 2}), 1.5);
  EXPECT_DOUBLE_EQ(round({6}), 3);
}

TEST(CoreGauge, AnInterruptIsNoSlowCore) {
  int calls = 0;
  CoreGauge gauge([&] { return Microseconds(++calls % 7 == 0 ? 500 : 2); }, {});
  for (int sample = 0; sample < 20; ++sample) gauge.sample();
  EXPECT_DOUBLE_EQ(gauge.take_slowdown(), 1);
}

TEST(CoreGauge, ShortIterationsShareASampleButEachRoundHasOne) {
  Microseconds loop(2);
  CoreGauge gauge([&] { return loop; }, std::chrono::hours(1));
  gauge.sample();
  loop *= 2;
  gauge.sample();
  EXPECT_DOUBLE_EQ(gauge.take_slowdown(), 1);
  gauge.sample();
  EXPECT_DOUBLE_EQ(gauge.take_slowdown(), 2);
}

}  // namespace
}  // namespace streamlap
