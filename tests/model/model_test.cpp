#include "streamlap/detail/model/model.hpp"

#include <gmock/gmock.h>

#include "streamlap/detail/model/advice.hpp"
#include "streamlap/detail/model/candidates.hpp"
#include "streamlap/detail/model/fit.hpp"
#include "streamlap/detail/model/pace.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"
#include "tests/model/ideal_machine.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

using testing::ideal_machine;
using testing::machine_with_overheads;

// 800 us up and 400 down on the ideal machine.
Shape two_to_one() { return {400, {{"in", Role::in, 2000}, {"out", Role::out, 1000}}}; }

double predicted(const PlanSpec& spec, const MachineProfile& profile, double kernel_us) {
  return predict(make_plan(two_to_one(), spec), profile, Microseconds(kernel_us))
      .value_or(Microseconds(-1))
      .count();
}

const PlanSpec four_chunks{Schedule::engines, Memory::pinned, 3, 4};

TEST(Model, OneStreamTakesTheSum) { EXPECT_NEAR(predicted({}, ideal_machine(), 100), 1300, 1e-6); }

TEST(Model, WithoutOverheadsItIsTheClosedForm) {
  for (const double kernel : {0.0, 100.0, 800.0, 5000.0}) {
    EXPECT_NEAR(
        predicted(four_chunks, ideal_machine(), kernel),
        closed_form(make_plan(two_to_one(), four_chunks), ideal_machine(), Microseconds(kernel))
            .count(),
        1e-6);
  }
  EXPECT_NEAR(predicted(four_chunks, ideal_machine(), 100), 925, 1e-6);
}

TEST(Model, OneCopyEngineCannotOverlapCopies) {
  MachineProfile profile = ideal_machine();
  profile.copy_engines = 1;
  EXPECT_NEAR(predicted(four_chunks, profile, 0), 1200, 1e-6);
}

TEST(Model, DirectionsSlowEachOtherOnlyWhileBothRun) {
  MachineProfile profile = ideal_machine();
  profile.duplex_h2d_gbps = 0.5;
  // Each of three downloads costs the upload beside it 50 us.
  EXPECT_NEAR(predicted(four_chunks, profile, 0), 900 + (3 * 50), 1e-6);
}

TEST(Model, ACopyEngineStaysWithAStreamThatHasMore) {
  // The first stream's downloads are hidden. Taking the streams in turn would give 1,100 us.
  EXPECT_NEAR(predicted({Schedule::breadth, Memory::pinned, 2, 8}, ideal_machine(), 0), 1000, 1e-6);
}

TEST(Model, StreamsPastTheCopyQueuesGainNothing) {
  const auto breadth = [](std::size_t streams) {
    return predicted({Schedule::breadth, Memory::pinned, streams, 80}, ideal_machine(), 0);
  };
  EXPECT_LT(breadth(4), breadth(2));
  EXPECT_GT(breadth(16), 0.98 * breadth(4));
}

TEST(Model, AnEnginePaysForEachChangeOfStream) {
  MachineProfile profile = ideal_machine();
  profile.switch_us = 10;
  EXPECT_NEAR(predicted(four_chunks, profile, 0), 900, 1e-6);
  // Three uploads, and the last download.
  EXPECT_NEAR(predicted({Schedule::depth, Memory::pinned, 4, 4}, profile, 0), 940, 1e-6);
}

TEST(Model, OnlyAnUnpacedKernelStarvesTheUpload) {
  MachineProfile profile = ideal_machine();
  profile.mixed_h2d_gbps = 0.1;
  PlanSpec spec{Schedule::paced, Memory::pinned, 3, 4};
  EXPECT_NEAR(predicted(spec, profile, 0), 900 + (3 * 90), 1e-6);
  spec.download_gbps = 0.5;
  EXPECT_NEAR(predicted(spec, profile, 0), 900, 1e-6);
}

TEST(Model, APacedDownloadTakesFromTheUploadWhatPassesTheLinksTotal) {
  MachineProfile profile = ideal_machine();
  profile.mixed_h2d_gbps = profile.mapped_duplex_gbps = 0.1;
  profile.paced_total_gbps = 1.6;
  const auto paced = [&](double gbps) {
    return predicted(
        {.schedule = Schedule::paced, .streams = 3, .chunks = 4, .download_gbps = gbps}, profile,
        0);
  };
  EXPECT_NEAR(paced(0.6), 900, 1e-6);
  // For the 125 that a download takes, the upload goes at 0.8.
  EXPECT_NEAR(paced(0.8), 900 + (3 * 25), 1e-6);
}

TEST(Model, AnEnginesUploadHasATotalOfItsOwnBesideAPacedDownload) {
  MachineProfile profile = ideal_machine();
  profile.mixed_h2d_gbps = profile.movers_h2d_gbps = 0.1;
  profile.paced_total_gbps = 2;
  profile.mixed_total_gbps = 1.6;
  const auto time = [&](Schedule schedule) {
    return predicted({.schedule = schedule, .streams = 3, .chunks = 4, .download_gbps = 0.8},
                     profile, 0);
  };
  EXPECT_NEAR(time(Schedule::movers), 900, 1e-6);
  EXPECT_NEAR(time(Schedule::paced), 900 + (3 * 25), 1e-6);
}

TEST(Model, APaceNearToBurstsLeavesTheUploadWhatBurstsDo) {
  MachineProfile profile = ideal_machine();
  profile.mixed_h2d_gbps = 0.2;
  profile.mixed_total_gbps = 1.8;
  const auto time = [&](double bursts_gbps) {
    profile.mixed_d2h_gbps = bursts_gbps;
    return predicted({.schedule = Schedule::paced, .streams = 3, .chunks = 4, .download_gbps = 0.8},
                     profile, 0);
  };
  // Each download takes 125 us. The upload has 1.2 GB/s at the even pace and 0.2 beside bursts, and
  // what it falls short of 1 is made up afterwards.
  EXPECT_NEAR(time(1), 900 + (3 * 125 * 0.3), 1e-6);
  EXPECT_NEAR(time(0.8), 900 + (3 * 125 * 0.8), 1e-6);
}

TEST(Model, AFurtherCopyInABatchCostsTheHostHalfACall) {
  MachineProfile profile = ideal_machine();
  profile.copy_call_us = 1000;
  const Shape shape{400, {{"a", Role::in, 1000}, {"b", Role::in, 1000}, {"c", Role::out, 1000}}};
  const Plan plan = make_plan(shape, {Schedule::engines, Memory::pinned, 3, 4});
  // The host sets the pace, and the last download follows its last call.
  EXPECT_NEAR(predict(plan, profile, {}).value_or(Microseconds()).count(), (4 * 2500) + 100, 1e-6);
}

TEST(Model, ACopyStartsLateOnlyBesideTheOtherDirection) {
  MachineProfile profile = ideal_machine();
  profile.duplex_copy_us = 150;
  EXPECT_NEAR(predicted({Schedule::depth, Memory::pinned, 1, 4}, profile, 0), 1200, 1e-6);
  EXPECT_GT(predicted(four_chunks, profile, 10), predicted(four_chunks, ideal_machine(), 10) + 100);
}

TEST(Model, AKernelPaysForEachArrayThatItMoves) {
  MachineProfile profile = ideal_machine();
  profile.move_us = 10;
  const Shape shape{400, {{"a", Role::in, 1000}, {"b", Role::in, 1000}, {"c", Role::out, 1000}}};
  const auto time = [&](Schedule schedule) {
    const Plan plan = make_plan(shape, {schedule, Memory::pinned, 3, 4});
    return predict(plan, profile, {}).value_or(Microseconds()).count();
  };
  EXPECT_NEAR(time(Schedule::engines), 900, 1e-6);
  // Eight arrays go up, and the last comes down after them.
  EXPECT_NEAR(time(Schedule::movers), 990, 1e-6);
}

TEST(Model, AnEventCostsNothingBetweenKernels) {
  MachineProfile profile = ideal_machine();
  profile.event_us = 10;
  const auto time = [&](Schedule schedule) {
    return predicted({schedule, Memory::pinned, 3, 4}, profile, 0);
  };
  EXPECT_NEAR(time(Schedule::engines), 920, 1e-6);
  EXPECT_NEAR(time(Schedule::paced), 910, 1e-6);
  EXPECT_NEAR(time(Schedule::movers), 900, 1e-6);
}

TEST(Model, SmallUploadsCostTheHostOnceForEachRunOfThem) {
  MachineProfile profile = ideal_machine();
  profile.small_upload_us = 1000;
  const auto time = [&](Schedule schedule, std::size_t chunks) {
    return predicted({schedule, Memory::pinned, 4, chunks}, profile, 0);
  };
  EXPECT_NEAR(time(Schedule::depth, 4), 900, 1e-6);
  EXPECT_NEAR(time(Schedule::depth, 100), 100'000, 20);
  EXPECT_LT(time(Schedule::breadth, 100), 1000 + 1200);
}

TEST(Model, SlowCallsBoundManyChunksUnlessReplayed) {
  MachineProfile profile = ideal_machine();
  profile.copy_call_us = 50;
  EXPECT_GT(predicted({Schedule::engines, Memory::pinned, 3, 100}, profile, 0), 10'000);
  EXPECT_LT(predicted({Schedule::graph, Memory::pinned, 3, 100}, profile, 0), 900);
}

TEST(Model, AMappedKernelTakesItsTrafficOrItsOwnTime) {
  EXPECT_NEAR(predicted({Schedule::zero_copy, Memory::mapped}, ideal_machine(), 100), 800, 1e-6);
  EXPECT_NEAR(predicted({Schedule::zero_copy, Memory::mapped}, ideal_machine(), 900), 900, 1e-6);
}

TEST(Model, NoPlanBeatsItsBusiestEngine) {
  testing::RandomPlans random(7);
  for (int trial = 0; trial < 1000; ++trial) {
    const Plan plan = random.plan();
    const auto time = predict(plan, ideal_machine(), Microseconds(1));
    ASSERT_EQ(time.has_value(), starts_pinned(plan.spec.memory) && plan.spec.devices == 1);
    if (!time || plan.window.count != 0) continue;
    // A kernel on mapped memory counts as an engine of its own, beside those that copy other
    // arrays.
    if (row_of(plan.spec.schedule).maps && !plan.places.empty()) continue;
    Shape crossing = plan.shape;
    for (std::size_t array = 0; array < crossing.arrays.size(); ++array) {
      if (plan.place_of(array) == Place::device) crossing.arrays[array].bytes = 0;
    }
    const auto busiest = static_cast<double>(
        std::max({bytes_up(crossing), bytes_down(crossing), std::size_t{1000}}));
    ASSERT_GE(time->count(), (busiest / 1000) - 1e-9) << "trial " << trial;
  }
}

TEST(Fit, RecoversAMachineFromItsTimes) {
  const MachineProfile truth = machine_with_overheads();
  const Shape shape{4096, {{"a", Role::in, 100}, {"b", Role::in, 100}, {"c", Role::out, 100}}};
  const auto observe = [&](const PlanSpec& spec, const MachineProfile& machine) {
    const Plan plan = make_plan(shape, spec);
    return Observation{plan, {}, predict(plan, machine, {}).value_or(Microseconds())};
  };
  std::vector<Observation> observations;
  for (const Schedule schedule : {Schedule::depth, Schedule::engines, Schedule::graph}) {
    for (const std::size_t chunks : {1, 4, 24})
      observations.push_back(observe({schedule, Memory::pinned, 3, chunks}, truth));
  }
  MachineProfile start = truth;
  start.copy_call_us = start.copy_us = 1;
  const PlanSpec unseen{Schedule::breadth, Memory::pinned, 8, 40};
  const auto error = [&](const MachineProfile& machine) {
    return std::abs((observe(unseen, machine).time / observe(unseen, truth).time) - 1);
  };
  EXPECT_GT(error(start), 0.3);
  EXPECT_LT(error(fit_costs(start, observations)), 0.08);

  observations.front().time *= 3;
  EXPECT_LT(error(fit_costs(start, observations)), 0.15) << "with one time disturbed";
}

TEST(Fit, TellsDuplexRatesFromCopiesThatEndApart) {
  // 120 bytes: the download takes 3 at 40, and the upload moves 60 by then and the rest at 60.
  const Rates rates = rates_while_both_run({30, 40}, {60, 50});
  EXPECT_NEAR(rates.h2d, 20, 1e-9);
  EXPECT_NEAR(rates.d2h, 40, 1e-9);
  EXPECT_GT(rates_while_both_run({10, 50}, {50, 50}).h2d, 0);
}

TEST(Candidates, AreProvedAndRanked) {
  testing::RandomPlans random(8);
  for (int trial = 0; trial < 20; ++trial) {
    const auto ranked = rank_pinned_plans(testing::sum(random.between(1, 100'000)),
                                          machine_with_overheads(), Microseconds(500));
    EXPECT_TRUE(std::ranges::is_sorted(ranked, {}, &Candidate::time));
    for (const Candidate& candidate : ranked) check_plan(candidate.plan);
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

TEST(Candidates, TheSimplestWithinNoiseWins) {
  const std::vector<Candidate> candidates{{make_plan(two_to_one(), four_chunks), Microseconds(100)},
                                          {make_plan(two_to_one(), {}), Microseconds(101)}};
  EXPECT_EQ(simplest_of_the_best(candidates, 0.02).plan.spec.schedule, Schedule::serial);
  EXPECT_EQ(simplest_of_the_best(candidates, 0.005).plan.spec.schedule, Schedule::engines);
}

TEST(Advice, OverlapsLargeTraffic) {
  const Advice advice =
      advise({512 * mebi, 256 * mebi, Microseconds(300)}, machine_with_overheads());
  EXPECT_GT(advice.spec.chunks, 1U);
  EXPECT_GT(advice.serial / advice.predicted, 1.35);
  EXPECT_EQ(advice.limit, "h2d");
}

TEST(Advice, KeepsOneStreamWhereStreamsCannotHelp) {
  const auto expect_serial = [](const Traffic& traffic, std::string_view limit) {
    const Advice advice = advise(traffic, machine_with_overheads());
    EXPECT_EQ(advice.spec.schedule, Schedule::serial);
    EXPECT_EQ(advice.predicted, advice.serial);
    EXPECT_EQ(advice.limit, limit);
  };
  expect_serial({mebi, mebi, Microseconds(1e6)}, "kernel");
  expect_serial({0, gibi, Microseconds(10)}, "d2h");
  expect_serial({kibi, kibi, Microseconds(1)}, "launch");
  expect_serial({0, 0, Microseconds(1000)}, "kernel");
}

}  // namespace
}  // namespace streamlap
