#include <array>
#include <functional>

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

TEST(Checker, FindsMemoryUnregisteredUnderACopy) {
  Plan plan = stencil_plan({Schedule::depth, Memory::registered, 2, 4});
  std::erase_if(plan.steps, [](const Step& step) { return step.kind == StepKind::wait; });
  expect_fault(plan, "(unregister 0 on the host) races");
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

TEST(Checker, FindsAStepOnTheWrongKindOfLaneOrInTheWrongDirection) {
  Plan staged = stencil_plan({Schedule::depth, Memory::staged, 2, 4});
  find_step(staged, StepKind::upload, 0)->lane = Lane::host();
  expect_fault(staged, "wrong kind of lane");

  Plan serial = stencil_plan({});
  serial.steps.back().kind = StepKind::upload;
  expect_fault(serial, "wrong direction");
}

TEST(Checker, FindsTooLittleScratch) {
  Plan plan =
      make_plan({.items = 8, .arrays = {{"out", Role::out, 4}}, .scratch_per_chunk = 64}, {});
  --find_step(plan, StepKind::compute, 0)->views.back().bytes;
  expect_fault(plan, "less scratch");
}

TEST(Checker, FindsARangeWhoseEndWrapsRound) {
  Plan plan = stencil_plan({});
  plan.steps.front().transfers.front().to.begin = SIZE_MAX - 8;
  expect_fault(plan, "past its buffer");
}

TEST(Checker, FindsAKernelThatMovesPageableMemory) {
  Plan plan = stencil_plan({.memory = Memory::pageable});
  plan.steps.front().mover = Mover::kernel;
  expect_fault(plan, "not pinned");
}

TEST(Checker, FindsMemoryLeftRegistered) {
  Plan plan = stencil_plan({.memory = Memory::registered});
  plan.steps.pop_back();
  expect_fault(plan, "stays registered");
}

struct Damage {
  const char* field;
  // False if the step has no such field.
  std::function<bool(Step&, testing::RandomPlans&)> apply;
};

std::size_t nudged(std::size_t value, testing::RandomPlans& random) {
  const std::size_t by = random.between(0, 1) == 0 ? 1 : random.between(2, 300);
  return random.between(0, 1) == 0 ? value + by : value - by;
}

std::vector<Damage> damages() {
  using Random = testing::RandomPlans;
  const auto always = [](auto change) {
    return [change](Step& step, Random& random) { return change(step, random), true; };
  };
  std::vector<Damage> all{
      {"kind", always([](Step& step, Random& random) {
         step.kind = static_cast<StepKind>(random.between(0, 7));
       })},
      {"lane.on_host", always([](Step& step, Random&) { step.lane.on_host = !step.lane.on_host; })},
      {"lane.index",
       always([](Step& step, Random& random) { step.lane.index = random.between(0, 3); })},
      {"chunk",
       always([](Step& step, Random& random) { step.chunk = nudged(step.chunk, random); })},
      {"event",
       always([](Step& step, Random& random) { step.event = nudged(step.event, random); })},
      {"mover", always([](Step& step, Random& random) {
         step.mover = static_cast<Mover>(random.between(1, 2));
       })},
      {"gbps", always([](Step& step, Random&) { step.gbps = -1; })},
      {"transfers",
       [](Step& step, Random&) {
         return !step.transfers.empty() && (step.transfers.pop_back(), true);
       }},
      {"views",
       [](Step& step, Random&) { return !step.views.empty() && (step.views.pop_back(), true); }}};

  using Find = Range* (*)(Step&, Random&);
  const std::array<std::pair<const char*, Find>, 3> ranges{
      {{"from",
        [](Step& step, Random&) {
          return step.transfers.empty() ? nullptr : &step.transfers.back().from;
        }},
       {"to",
        [](Step& step, Random&) {
          return step.transfers.empty() ? nullptr : &step.transfers.front().to;
        }},
       {"view", [](Step& step, Random& random) {
          return step.views.empty() ? nullptr
                                    : &step.views[random.between(0, step.views.size() - 1)];
        }}}};
  for (const auto& [name, find] : ranges) {
    for (const auto number :
         {&Range::buffer, &Range::begin, &Range::bytes, decltype(&Range::bytes){}}) {
      all.push_back({name, [find = find, number](Step& step, Random& random) {
                       Range* range = find(step, random);
                       if (range == nullptr) return false;
                       if (number == nullptr)
                         range->space = static_cast<Space>(random.between(0, 1));
                       if (number != nullptr) range->*number = nudged(range->*number, random);
                       return true;
                     }});
    }
  }
  return all;
}

TEST(Checker, AcceptsNoDamageToAnyFieldThatCanGoWrong) {
  testing::RandomPlans random(6);
  for (const auto& [field, apply] : damages()) {
    int went_wrong = 0;
    for (unsigned trial = 0; trial < 80; ++trial) {
      Plan plan = random.plan();
      while (!apply(plan.steps[random.between(0, plan.steps.size() - 1)], random))
        plan = random.plan();
      if (testing::Interpreter(plan, trial).right()) continue;
      ++went_wrong;
      ASSERT_NE(fault_of(plan), "") << field << ", trial " << trial;
    }
    EXPECT_GT(went_wrong, 3) << field;
  }
}

TEST(Checker, AcceptsNoLostOrMovedStepThatCanGoWrong) {
  testing::RandomPlans random(7);
  int went_wrong = 0;
  for (unsigned trial = 0; trial < 600; ++trial) {
    Plan plan = random.plan();
    const auto any = [&] {
      return plan.steps.begin() +
             static_cast<std::ptrdiff_t>(random.between(0, plan.steps.size() - 1));
    };
    if (trial % 3 == 0) {
      std::iter_swap(any(), any());
    } else {
      plan.steps.erase(any());
    }
    if (testing::Interpreter(plan, trial).right()) continue;
    ++went_wrong;
    ASSERT_NE(fault_of(plan), "") << "trial " << trial;
  }
  EXPECT_GT(went_wrong, 200);
}

}  // namespace
}  // namespace streamlap
