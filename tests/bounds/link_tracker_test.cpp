#include "streamlap/detail/bounds/link_tracker.hpp"

#include <gmock/gmock.h>

#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {
namespace {

LinkRound steady_round(double gbps) {
  LinkRound round{};
  round.fill({gbps, gbps});
  return round;
}

TEST(LinkRates, SlowMomentsCountByTheirTimeAndTheRarestDoesNot) {
  MachineProfile profile;
  set_link_rates(profile, std::array{steady_round(60), steady_round(1), steady_round(30)});
  EXPECT_DOUBLE_EQ(profile.h2d_gbps, 40);
  EXPECT_DOUBLE_EQ(profile.duplex_d2h_gbps, 40);
  EXPECT_DOUBLE_EQ(profile.paced_total_gbps, 80);
}

TEST(LinkTracker, ReplacesOnlyTheRatesAndSamplesOnlyWhenDue) {
  constexpr std::size_t limit = 16 * mebi;
  constexpr double unreachable = 1e9;
  fake_gpu::reset();
  const std::size_t device_bytes = fake_gpu::live().device_bytes;
  auto now = LinkTracker::Clock::now();
  LinkTracker tracker({.h2d_gbps = unreachable, .d2h_gbps = unreachable, .copy_us = 7});
  for (int round = 0; round < 3; ++round) {
    const std::size_t calls = fake_gpu::calls().size();
    EXPECT_EQ(tracker.update(limit, now).h2d_gbps, unreachable);
    EXPECT_EQ(fake_gpu::calls().size(), calls);
    tracker.update(limit, now += std::chrono::hours(1));
  }
  const MachineProfile& profile = tracker.update(limit, now);
  EXPECT_GT(profile.h2d_gbps, 0);
  EXPECT_LT(profile.h2d_gbps, unreachable);
  EXPECT_EQ(profile.copy_us, 7);
  EXPECT_EQ(fake_gpu::live().device_bytes, device_bytes);
  EXPECT_LE(fake_gpu::peak().device_bytes - device_bytes, limit);
  EXPECT_THAT(fake_gpu::violations(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace streamlap
