#include <random>

#include <gmock/gmock.h>

#include "streamlap/detail/model/candidates.hpp"
#include "streamlap/detail/model/contest.hpp"
#include "streamlap/detail/model/rules_of_thumb.hpp"
#include "streamlap/plan.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

using testing::sum;

// The link drifts by 30% over a contest, and one sample in twenty is disturbed.
TEST(Contest, FindsAWinnerByFourPercentThroughDriftAndOutliers) {
  const std::vector<double> truth{130, 104, 300, 100, 110, 104};
  int found = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    std::vector<int> trials(truth.size());
    double level = 1;
    const auto timer = [&](std::size_t index) {
      ++trials[index];
      level *= 1.008;
      const double noise =
          std::normal_distribution(1.0, 0.01)(random) * (random() % 20 == 0 ? 1.4 : 1);
      return Microseconds(truth[index] * level * noise);
    };
    const auto times = hold_contest(truth.size(), timer, [] { return false; });
    found += std::ranges::min_element(times) - times.begin() == 3 ? 1 : 0;
    ASSERT_EQ(trials[2], 1) << "a hopeless plan is timed once";
  }
  EXPECT_GE(found, 180);
}

TEST(Contest, OutOfTimeItStillTimesTheFirstThatRuns) {
  const auto timer = [](std::size_t index) {
    return index == 0 ? std::nullopt : std::optional(Microseconds(5));
  };
  EXPECT_THAT(hold_contest(3, timer, [] { return true; }),
              ::testing::ElementsAre(std::nullopt, Microseconds(5), std::nullopt));
}

TEST(StagedSpecs, KeepToTheThreadsAndThePinnedLimit) {
  std::mt19937 random(3);
  for (int trial = 0; trial < 40; ++trial) {
    Shape shape = sum(1 + (random() % (std::size_t{1} << (random() % 21))));
    shape.concurrent_launches = trial % 2 == 0;
    const std::size_t threads = 1 + (random() % 20);
    const PlanSpec limits{.pinned_memory = (2 + (random() % 30)) * mebi};
    for (const PlanSpec& spec : staged_specs(shape, limits, threads)) {
      const Plan plan = make_plan(shape, spec);
      ASSERT_LE(plan.workers, threads) << describe(spec);
      ASSERT_LE(plan.staging_bytes, limits.pinned_memory) << describe(spec);
    }
  }
}

TEST(MatchingPace, EndsTheDownloadWithTheUpload) {
  const MachineProfile link{.h2d_gbps = 50, .mapped_d2h_gbps = 48, .paced_total_gbps = 70};
  const auto pace = [&](std::size_t up, std::size_t down) {
    return matching_pace({mebi, {{"in", Role::in, up}, {"out", Role::out, down}}}, link);
  };
  EXPECT_NEAR(pace(8, 4), 27, 0.1);
  EXPECT_NEAR(pace(4, 4), 37.8, 0.1);
  EXPECT_EQ(pace(1, 8), 0);
  EXPECT_EQ(pace(100, 1), 0);
}

TEST(SpecForLength, ALongRunIsDividedUnlessChunksGaveWrongOutputs) {
  const Shape longer = sum(64 * mebi);
  EXPECT_GT(spec_for_length({{}, 100, true}, longer, 4).chunks, 8U);
  EXPECT_EQ(spec_for_length({{}, 100, false}, longer, 4).chunks, 1U);
}

TEST(SpecForLength, OneChunkOfPiecesDoesNotGrowWithTheRun) {
  Choice choice{pieces_spec(sum(16 * mebi), {}, 4), 16 * mebi, true};
  choice.spec.chunks = 1;
  EXPECT_EQ(spec_for_length(choice, sum(64 * mebi), 4).chunks, 4U);
  EXPECT_EQ(spec_for_length(choice, sum(mebi), 4).chunks, 1U);
}

TEST(SpecForLength, SlotsThatFitTheCacheDoNotGrow) {
  const Choice choice{mapped_slots_spec(sum(16 * mebi), {}, 4), 16 * mebi, true};
  EXPECT_EQ(spec_for_length(choice, sum(64 * mebi), 4).chunks, 4 * choice.spec.chunks);
}

}  // namespace
}  // namespace streamlap
