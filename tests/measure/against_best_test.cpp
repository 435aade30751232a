#include "streamlap/detail/measure/against_best.hpp"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

constexpr Microseconds budget = std::chrono::milliseconds(300);

// A simulated link that swings by 8% every half second, with 1% of noise and an odd long delay.
class WaveringLink {
 public:
  explicit WaveringLink(unsigned seed) : random_(seed), now_(seed * 77e3) {}

  TimedRun run_of(Microseconds length) {
    return [this, length, cold = true]() mutable {
      Microseconds time = length * (1 + (0.08 * std::sin(now_.count() / 80e3))) * noise_(random_);
      if (random_() % 50 == 0) time *= 1.3;
      if (std::exchange(cold, false)) time += Microseconds(800);
      now_ += time;
      return time;
    };
  }
  Rival rival(Microseconds length) {
    return [=, this] { return run_of(length); };
  }

 private:
  std::mt19937 random_;
  std::normal_distribution<> noise_{1, 0.01};
  Microseconds now_;
};

// In how many of 100 processes the reading is within 2% of the truth.
int good_readings(Microseconds own, double best_share) {
  int good = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    WaveringLink link(seed);
    std::vector<Rival> rivals;
    rivals.reserve(15);
    for (int slower = 0; slower < 14; ++slower)
      rivals.push_back(link.rival(own * (1.01 + (0.02 * slower))));
    rivals.insert(rivals.begin() + (seed % 14), link.rival(own * best_share));
    const double reading = against_best(link.run_of(own), rivals, budget).value_or(0);
    if (std::abs((reading * best_share) - 1) < 0.02) ++good;
  }
  return good;
}

TEST(AgainstBest, FindsTheOneRivalThatWinsByNinePercent) {
  for (const double own_us : {60, 800, 13'000}) {
    EXPECT_GE(good_readings(Microseconds(own_us), 1 / 1.09), 95) << own_us;
  }
}

TEST(AgainstBest, DoesNotTakeARivalsLuckForALoss) {
  for (const double own_us : {60, 800, 13'000})
    EXPECT_GE(good_readings(Microseconds(own_us), 1), 90) << own_us;
}

TEST(AgainstBest, LeavesOutRivalsThatCannotRun) {
  const TimedRun own = [] { return Microseconds(100); };
  std::vector<Rival> rivals{[]() -> TimedRun { throw Unsupported("too large"); }};
  EXPECT_EQ(against_best(own, rivals, budget), std::nullopt);
  rivals.emplace_back([] { return [] { return Microseconds(80); }; });
  EXPECT_EQ(against_best(own, rivals, budget), 1.25);
}

}  // namespace
}  // namespace streamlap
