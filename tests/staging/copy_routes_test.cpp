#include "streamlap/detail/staging/copy_routes.hpp"

#include <random>

#include <gtest/gtest.h>

namespace streamlap {
namespace {

// Simulated copies of 1 MiB, with each route's time in the order of `Route`. Gives their mean time
// over that of the fastest route.
double overhead(RouteChooser& chooser, const std::array<double, 3>& times, int copies) {
  std::mt19937 random(2);
  double spent = 0;
  for (int copy = 0; copy < copies; ++copy) {
    const double time = times.at(static_cast<std::size_t>(chooser.route()));
    chooser.record(chooser.route(), mebi,
                   Microseconds(time * std::normal_distribution(1.0, 0.05)(random)));
    spent += time;
  }
  return spent / copies / std::ranges::min(times);
}

TEST(RouteChooser, FindsTheFastestAndThenLosesLittleToTheOthers) {
  for (const std::array<double, 3>& times :
       {std::array{30.0, 45.0, 90.0}, std::array{45.0, 30.0, 90.0},
        std::array{200.0, 900.0, 90.0}}) {
    RouteChooser chooser;
    overhead(chooser, times, 300);
    EXPECT_LT(overhead(chooser, times, 5000), 1.04) << times[0];
  }
}

TEST(RouteChooser, DoesNotSoonGoBackToAKernelThatWasFarSlower) {
  RouteChooser chooser;
  EXPECT_LT(overhead(chooser, {800, 4300, 850}, 150), 1.1);
}

TEST(RouteChooser, SoonGoesBackToTheDriverWhenCoresBecomeScarce) {
  RouteChooser chooser;
  overhead(chooser, {480, 480, 1600}, 20);
  EXPECT_LT(overhead(chooser, {3800, 3800, 1700}, 100), 1.5);
}

TEST(RouteChooser, FollowsAChangeOfConditions) {
  RouteChooser chooser;
  overhead(chooser, {45, 30, 90}, 20'000);
  EXPECT_LT(overhead(chooser, {100, 800, 120}, 2000), 1.15) << "other processes take the GPU";
  EXPECT_LT(overhead(chooser, {500, 800, 120}, 2000), 1.15) << "and then the cores";
  EXPECT_LT(overhead(chooser, {45, 30, 90}, 50'000), 1.25) << "they have ended";
}

}  // namespace
}  // namespace streamlap
