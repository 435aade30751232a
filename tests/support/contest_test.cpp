#include "streamlap/detail/support/contest.hpp"

#include <random>

#include <gtest/gtest.h>

namespace streamlap {
namespace {

// PCIe drifts by 30% over a contest, and one sample in twenty is disturbed.
TEST(Contest, FindsAWinnerByFourPercentThroughDriftAndOutliers) {
  const std::vector<double> truth{130, 104, 300, 100, 110, 104};
  int found = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> trials(truth.size());
    double level = 1;
    Contest contest(truth.size());
    while (const auto next = contest.next()) {
      ++trials[*next];
      level *= 1.008;
      const double noise =
          std::normal_distribution(1.0, 0.01)(random) * (random() % 20 == 0 ? 1.4 : 1);
      contest.record(Microseconds(truth[*next] * level * noise));
    }
    found += contest.leader() == 3U ? 1 : 0;
    ASSERT_EQ(trials[2], 1) << "a hopeless plan is timed once";
  }
  EXPECT_GE(found, 180);
}

TEST(Contest, HasALeaderAtAnyTimeUntilAllHaveWithdrawn) {
  Contest contest(3);
  contest.withdraw(0);
  EXPECT_EQ(contest.leader(), 1U);
  contest.record(Microseconds(50));
  contest.record(Microseconds(5));
  EXPECT_EQ(contest.leader(), 2U);
  contest.withdraw(2);
  EXPECT_EQ(contest.leader(), 1U);
  contest.withdraw(1);
  EXPECT_EQ(contest.leader(), std::nullopt);
  EXPECT_EQ(contest.next(), std::nullopt);
}

}  // namespace
}  // namespace streamlap
