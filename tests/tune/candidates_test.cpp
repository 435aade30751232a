#include "streamlap/detail/tune/candidates.hpp"

#include <gtest/gtest.h>

#include "tests/model/ideal_machine.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap::testing {
namespace {

std::vector<PlanSpec> specs_for(const Shape& shape, Place place, Situation situation = {}) {
  const Places places(shape.arrays.size(), place);
  const MachineProfile profile = machine_with_overheads();
  situation.shape = &shape;
  situation.places = &places;
  situation.items = shape.items;
  situation.profile = &profile;
  return candidate_specs(situation);
}

TEST(TunersCandidates, CountWhatHalosRepeat) {
  const Shape planes{128, {{"in", Role::in, mebi, 8}, {"out", Role::out, mebi}}};
  for (const Place place : {Place::pinned, Place::pageable}) {
    const std::size_t chunks = specs_for(planes, place).front().chunks;
    EXPECT_GT(chunks, 1U);
    EXPECT_LE(planes.items + (16 * (chunks - 1)), 192U) << "planes that are computed";
  }
}

TEST(TunersCandidates, HaveFewerChunksForACostlyLaunchDownToOne) {
  const auto chunks = [](double launch_us) {
    return specs_for(sum(4 * mebi), Place::pageable, {.launch_cost = Microseconds(launch_us)})
        .front()
        .chunks;
  };
  EXPECT_GT(chunks(0), chunks(200));
  for (const PlanSpec& spec :
       specs_for(sum(4 * mebi), Place::pageable, {.launch_cost = Microseconds(5000)}))
    EXPECT_EQ(spec.chunks, 1U);
}

TEST(TunersCandidates, DivideAlikeWhereTheLastBitsFollowTheChunks) {
  const Situation rounding{.may_map = true, .fixes_chunks = true};
  const std::size_t chunks = specs_for(sum(4 * mebi), Place::device, rounding).front().chunks;
  for (const Place place : {Place::pinned, Place::pageable}) {
    for (const PlanSpec& spec : specs_for(sum(4 * mebi), place, rounding))
      EXPECT_EQ(spec.chunks, chunks);
  }
}

TEST(TunersCandidates, LaunchOnOneStreamAndAreProved) {
  RandomPlans random(12);
  for (int trial = 0; trial < 100; ++trial) {
    Shape shape = random.shape();
    shape.items <<= random.between(0, 12);
    const Place place = trial % 2 == 0 ? Place::pinned : Place::pageable;
    for (const PlanSpec& spec : specs_for(shape, place, {.may_map = true})) {
      const Plan plan = make_plan(shape, spec, Places(shape.arrays.size(), place));
      if (shape.items < 2000) check_plan(plan);
      const Lane first = std::ranges::find(plan.steps, StepKind::compute, &Step::kind)->lane;
      for (const Step& step : plan.steps)
        ASSERT_TRUE(step.kind != StepKind::compute || step.lane == first);
    }
  }
}

TEST(TunersCandidates, ScaleByTheRootOfTheLengthButKeepTheirSlots) {
  EXPECT_EQ(scaled({Schedule::engines, Memory::staged, 3, 8}, 4).chunks, 16U);
  EXPECT_EQ(scaled({Schedule::zero_copy, Memory::staged, 1, 8}, 4).chunks, 32U);
}

}  // namespace
}  // namespace streamlap::testing
