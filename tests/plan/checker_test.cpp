#include <gmock/gmock.h>

#include "streamlap/plan.hpp"
#include "tests/plan/interpreter.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

Plan stencil_plan(const PlanSpec& spec) {
  return make_plan({64, {{"in", Role::in, 4, 2}, {"out", Role::out, 4}}}, spec);
}

auto find_step(Plan& plan, StepKind kind, std::size_t chunk) {
  return std::ranges::find_if(
      plan.steps, [&](const Step& step) { return step.kind == kind && step.chunk == chunk; });
}

std::string fault_of(const Plan& plan) try {
  check_plan(plan);
  return "";
} catch (const PlanError& error) {
  return error.what();
}

void expect_fault(const Plan& plan, const std::string& words) {
  EXPECT_THAT(fault_of(plan), ::testing::HasSubstr(words));
}

const PlanSpec engines{Schedule::engines, Memory::pinned, 3, 4};
const PlanSpec depth{Schedule::depth, Memory::pinned, 2, 4};

TEST(Checker, FindsAMissingWait) {
  Plan plan = stencil_plan(engines);
  plan.steps.erase(find_step(plan, StepKind::wait, 2));
  expect_fault(plan, "(compute 2 on stream 2) races with step");
}

TEST(Checker, FindsASlotReusedEarly) {
  PlanSpec ring = engines;
  ring.slots = 2;
  Plan plan = stencil_plan(ring);
  plan.steps.erase(find_step(plan, StepKind::wait, 2));
  expect_fault(plan, "(upload 2 on stream 0) races");
}

TEST(Checker, FindsAHostCopyThatDoesNotWaitForItsDownload) {
  Plan plan = stencil_plan({Schedule::depth, Memory::staged, 2, 4});
  plan.steps.erase(find_step(plan, StepKind::wait, 0));
  expect_fault(plan, "(host copy 0 on worker 0) races");
}

TEST(Checker, FindsMemoryUnregisteredUnderACopy) {
  Plan plan = stencil_plan({Schedule::depth, Memory::registered, 2, 4});
  std::erase_if(plan.steps, [](const Step& step) { return step.kind == StepKind::wait; });
  expect_fault(plan, "(unregister 0 on worker 0) races");
}

TEST(Checker, FindsADroppedDownload) {
  Plan plan = stencil_plan(depth);
  plan.steps.erase(find_step(plan, StepKind::download, 1));
  expect_fault(plan, "'out' does not end with its result from byte 64");
}

TEST(Checker, FindsAnOutputProducedTwice) {
  Plan plan = stencil_plan(depth);
  plan.steps.push_back(*find_step(plan, StepKind::download, 3));
  expect_fault(plan, "twice");
}

TEST(Checker, FindsAWrongOffsetAndAShortHalo) {
  Plan shifted = stencil_plan(depth);
  find_step(shifted, StepKind::upload, 1)->transfers[0].from.begin += 4;
  expect_fault(shifted, "does not find its part of 'in'");

  Plan cut = stencil_plan(depth);
  Transfer& transfer = find_step(cut, StepKind::upload, 1)->transfers[0];
  transfer.to.bytes = transfer.from.bytes -= 4;
  expect_fault(cut, "does not find its part of 'in'");
}

TEST(Checker, FindsAKernelOnMemoryThatIsNotMapped) {
  Plan plan = stencil_plan({Schedule::zero_copy, Memory::mapped, 2, 2});
  plan.spec.memory = Memory::pageable;
  expect_fault(plan, "not mapped");
}

TEST(Checker, FindsARangePastItsBuffer) {
  Plan plan = stencil_plan(depth);
  plan.arena_bytes /= 2;
  expect_fault(plan, "past its buffer");
}

TEST(Checker, AcceptsNoDamagedPlanThatCanGoWrong) {
  testing::RandomPlans random(6);
  int went_wrong = 0;
  for (unsigned trial = 0; trial < 1000; ++trial) {
    Plan plan = random.plan();
    const auto victim =
        plan.steps.begin() + static_cast<std::ptrdiff_t>(random.between(0, plan.steps.size() - 1));
    if (trial % 2 == 0 && !victim->lane.on_host) {
      victim->lane.index = random.between(0, plan.streams - 1);
    } else {
      plan.steps.erase(victim);
    }
    if (testing::Interpreter(plan, trial).right()) continue;
    ++went_wrong;
    ASSERT_NE(fault_of(plan), "") << "trial " << trial;
  }
  EXPECT_GT(went_wrong, 300);
}

}  // namespace
}  // namespace streamlap
