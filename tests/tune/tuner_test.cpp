#include "streamlap/detail/tune/tuner.hpp"

#include <random>

#include <gtest/gtest.h>

namespace streamlap {
namespace {

constexpr Microseconds usual_budget = std::chrono::milliseconds(120);

// Simulated runs with 2% of noise. A change of plan costs 300 us more.
struct SimulatedRuns {
  std::vector<double> truth;
  Tuner tuner;
  std::mt19937 random;
  std::size_t latest = 0;
  double spent = 0;

  SimulatedRuns(std::vector<double> times, unsigned seed, std::size_t frames = 1,
                Microseconds budget = usual_budget)
      : truth(std::move(times)),
        tuner(std::vector<PlanSpec>(truth.size()), budget, frames, false),
        random(seed) {}

  void run() {
    const std::size_t candidate = tuner.next();
    const double time = (truth[candidate] * std::normal_distribution(1.0, 0.02)(random)) +
                        (std::exchange(latest, candidate) == candidate ? 0 : 300);
    tuner.record(candidate, Microseconds(time), 1);
    spent += time;
  }
};

TEST(Tuner, SettlesOnTheFastestAtAnyLengthOfRun) {
  for (const double scale : {30.0, 1000.0, 100'000.0}) {
    for (const std::size_t frames : {1, 3}) {
      int found = 0;
      for (unsigned seed = 0; seed < 20; ++seed) {
        SimulatedRuns runs({1.1 * scale, 2 * scale, scale, 1.3 * scale, 1.08 * scale}, seed,
                           frames);
        for (int run = 0; run < 5000 && !runs.tuner.settled(); ++run) runs.run();
        found += runs.tuner.settled() && runs.tuner.leader() == 2 ? 1 : 0;
      }
      EXPECT_GE(found, 19) << scale << ", " << frames;
    }
  }
}

TEST(Tuner, NeverCostsMuchMoreThanTheRunsSoFar) {
  for (const double scale : {1000.0, 1e6}) {
    SimulatedRuns runs({scale, 3 * scale, 3 * scale, 3 * scale, 3 * scale, 3 * scale}, 1);
    for (int run = 1; run < 400; ++run) {
      runs.run();
      ASSERT_LT(runs.spent, (run < 40 ? 2.3 : 1.5) * run * scale) << "run " << run;
    }
  }
}

TEST(Tuner, ChoosesAgainWhenTheWinnerHasBecomeFarSlower) {
  SimulatedRuns runs({150, 100, 400}, 1);
  for (int run = 0; run < 1000; ++run) runs.run();
  EXPECT_EQ(runs.latest, 1U);
  runs.truth = {500, 3000, 400};
  for (int run = 0; run < 200; ++run) runs.run();
  EXPECT_EQ(runs.latest, 2U);
}

TEST(Tuner, WithoutABudgetKeepsTheFirstThatCanRun) {
  SimulatedRuns runs({100, 100, 10}, 1, 1, {});
  EXPECT_TRUE(runs.tuner.drop(0, "too large"));
  for (int run = 0; run < 100; ++run) runs.run();
  EXPECT_EQ(runs.latest, 1U);
  EXPECT_TRUE(runs.tuner.drop(2, "too large"));
  EXPECT_FALSE(runs.tuner.drop(1, "too large"));
}

}  // namespace
}  // namespace streamlap
