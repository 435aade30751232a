#include <gmock/gmock.h>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/units.hpp"
#include "tests/plan/interpreter.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using testing::sum;

std::vector<std::string> step_names(const Plan& plan) {
  std::vector<std::string> names(plan.steps.size());
  std::ranges::transform(plan.steps, names.begin(),
                         [](const Step& step) { return describe(step); });
  return names;
}

TEST(Schedules, EveryPlanIsProved) {
  testing::RandomPlans random(2);
  for (int trial = 0; trial < 2500; ++trial) {
    const Plan plan = random.plan();
    ASSERT_NO_THROW(check_plan(plan)) << "trial " << trial << ": " << describe(plan.spec);
  }
}

TEST(Schedules, EveryPlanGivesTheRightOutputInAnyOrder) {
  testing::RandomPlans random(3);
  for (unsigned trial = 0; trial < 400; ++trial) {
    const Plan plan = random.plan();
    ASSERT_TRUE(testing::Interpreter(plan, trial).right())
        << "trial " << trial << ": " << describe(plan.spec);
  }
}

TEST(Schedules, DepthIssuesByChunkAndBreadthByStage) {
  EXPECT_THAT(
      step_names(make_plan(sum(100), {Schedule::depth, Memory::pinned, 2, 2})),
      ElementsAre("upload 0", "compute 0", "download 0", "upload 1", "compute 1", "download 1"));
  EXPECT_THAT(
      step_names(make_plan(sum(100), {Schedule::breadth, Memory::pinned, 2, 2})),
      ElementsAre("upload 0", "upload 1", "compute 0", "compute 1", "download 0", "download 1"));
}

TEST(Schedules, UploadsCanGoAheadOfALaunchThatWaits) {
  std::vector<std::string> names = step_names(
      make_plan(sum(100), {.schedule = Schedule::engines, .chunks = 3, .uploads_ahead = true}));
  std::erase_if(names, [](const std::string& name) {
    return !name.starts_with("upload") && !name.starts_with("compute");
  });
  EXPECT_THAT(names, ElementsAre("upload 0", "upload 1", "compute 0", "upload 2", "compute 1",
                                 "compute 2"));
}

TEST(Schedules, ChunksHoldWholeBatches) {
  testing::RandomPlans random(6);
  for (int trial = 0; trial < 500; ++trial) {
    const Plan plan = random.plan();
    for (const Piece& chunk : plan.chunks)
      ASSERT_EQ((chunk.offset - plan.covered().offset) % plan.shape.batch, 0U);
  }
}

TEST(Schedules, ZeroCopyOnlyComputes) {
  const Plan plan = make_plan(sum(100), {Schedule::zero_copy, Memory::mapped});
  EXPECT_THAT(step_names(plan), ElementsAre("compute 0"));
  EXPECT_EQ(plan.arena_bytes, 0U);
}

TEST(Schedules, EnginesEndOnTheDownloadStream) {
  EXPECT_THAT(tail_streams(make_plan(sum(100), {Schedule::engines, Memory::pinned, 3, 8})),
              ElementsAre(1));
}

TEST(Schedules, ChunksOwnItemsAreAlignedOnTheDevice) {
  testing::RandomPlans random(4);
  for (int trial = 0; trial < 500; ++trial) {
    const Plan plan = random.plan();
    for (const Step& step : plan.steps) {
      for (std::size_t array = 0;
           step.kind == StepKind::compute && array < plan.shape.arrays.size(); ++array) {
        const std::size_t first =
            step.views[array].begin +
            leading_halo_bytes(plan.shape.arrays[array], plan.chunks[step.chunk]);
        ASSERT_TRUE(step.views[array].space == Space::host || first % array_alignment == 0);
      }
    }
  }
}

TEST(Schedules, AMemoryLimitIsKeptOrRefused) {
  testing::RandomPlans random(5);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial) {
    const Shape shape = random.shape();
    PlanSpec spec = random.spec(shape);
    spec.device_memory = random.between(500, 12000);
    try {
      const Plan plan = make_plan(shape, spec);
      ASSERT_LE(plan.arena_bytes, spec.device_memory);
      check_plan(plan);
    } catch (const Unsupported& reason) {
      ASSERT_THAT(reason.what(), HasSubstr("the smallest chunk needs"));
      ++refused;
    }
  }
  EXPECT_THAT(refused, ::testing::AllOf(::testing::Gt(0), ::testing::Lt(200)));
}

TEST(Schedules, ARingStreamsMoreThanTwoBillionItems) {
  const Plan plan =
      make_plan(sum((4 * gibi) + 5), {.schedule = Schedule::engines, .device_memory = 256 * mebi});
  EXPECT_NO_THROW(check_plan(plan));
  EXPECT_LE(plan.arena_bytes, 256 * mebi);
  EXPECT_GT(plan.arena_bytes, 200 * mebi);
}

TEST(Schedules, WhatDoesNotSuitIsRefusedWithTheReason) {
  Shape waiting = sum(10);
  waiting.waits_on_host = true;
  EXPECT_THAT([&] { make_plan(waiting, {Schedule::graph}); },
              ThrowsMessage<Unsupported>(HasSubstr("captured")));
  EXPECT_THAT([] { make_plan(sum(10), {Schedule::zero_copy}); },
              ThrowsMessage<Unsupported>(HasSubstr("mapped")));
  EXPECT_THAT([] { make_plan(sum(10), {.streams = 0}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("streams")));
  EXPECT_THAT([] { make_plan(sum(0), {}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("item")));
  EXPECT_THAT([] { make_plan({1, {{"out", Role::out, 4, 1}}}, {}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("'out' has a halo")));
  EXPECT_THAT(
      [] { make_plan(sum(10), {static_cast<Schedule>(200)}); },  // NOLINT(*EnumCastOutOfRange)
      ThrowsMessage<std::invalid_argument>(HasSubstr("no schedule 200")));
  Shape vast = sum(64);
  vast.scratch_per_item = std::size_t{1} << 58U;
  EXPECT_THAT([&] { make_plan(vast, {}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("scratch")));
}

TEST(Schedules, StagingChangesNoStep) {
  for (const Schedule schedule : {Schedule::depth, Schedule::engines, Schedule::taper}) {
    EXPECT_EQ(step_names(make_plan(sum(mebi), {schedule, Memory::staged, 3, 8})),
              step_names(make_plan(sum(mebi), {schedule, Memory::pinned, 3, 8})));
  }
}

TEST(Schedules, AChunkThatIsLaunchedOnSlotsFitsTheRing) {
  const Plan plan = make_plan(sum(256 * mebi), {Schedule::zero_copy, Memory::staged});
  EXPECT_LE(plan.chunks.front().count * bytes_per_item(plan.shape),
            ring_bytes_within(default_pinned_memory));
  EXPECT_NO_THROW(check_plan(plan));
}

TEST(Schedules, AWindowsPlanIsNoLargerForALongerRun) {
  const PlanSpec spec{Schedule::engines, Memory::staged, 3, 8};
  const Plan far = make_plan(sum(64 * gibi), spec, {}, {32 * gibi, mebi});
  const Plan whole = make_plan(sum(mebi), spec);
  EXPECT_EQ(far.steps.size(), whole.steps.size());
  EXPECT_EQ(far.arena_bytes, whole.arena_bytes);
  EXPECT_EQ(far.chunks.front().offset, 32 * gibi);
}

TEST(Schedules, ArraysOnTheDeviceAreNotCopied) {
  const Plan plan = make_plan(sum(100), {}, {Place::device, Place::device, Place::device});
  EXPECT_THAT(step_names(plan), ElementsAre("compute 0"));
  EXPECT_EQ(plan.arena_bytes, 0U);
}

}  // namespace
}  // namespace streamlap
