#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/measure/gate.hpp"
#include "streamlap/detail/measure/problem.hpp"
#include "streamlap/tune.hpp"
#include "tests/gpu/every_role.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/model/ideal_machine.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuExecutor = GpuTest;
using GpuLargeTuning = GpuTest;
using GpuLargeGate = GpuTest;

struct Data {
  explicit Data(std::unique_ptr<VerifiedWorkload> workload)
      : pinned(Problem::bytes_for(workload->shape())), problem(std::move(workload), pinned) {}
  explicit Data(std::size_t items = 5000) : Data(std::make_unique<EveryRole>(items)) {}

  PinnedBuffer<std::byte> pinned;
  Problem problem;
};

TEST_F(GpuExecutor, RunsRandomPlansWithEveryRole) {
  RandomPlans random(9);
  for (int trial = 0; trial < 80; ++trial) {
    auto workload = std::make_unique<EveryRole>(random.between(1, 3000));
    PlanSpec spec = random.spec(workload->shape());
    spec.replay = starts_pinned(spec.memory) && trial % 3 == 0;
    ASSERT_NO_THROW(run_planned(std::move(workload), spec))
        << "trial " << trial << ": " << describe(spec);
  }
}

TEST_F(GpuExecutor, AGraphFollowsTheArraysItIsGiven) {
  Data first;
  Data second;
  Executor executor(second.problem.workload(),
                    make_plan(first.problem.shape(), {Schedule::graph, Memory::pinned, 3, 4}));
  executor.run(first.problem.arrays(Memory::pinned));
  executor.run(second.problem.arrays(Memory::pinned));
  EXPECT_NO_THROW(second.problem.verify(executor.results()));
}

TEST_F(GpuExecutor, RefusesToMapOrdinaryMemoryOrToRunAnotherShape) {
  Data data;
  Executor executor(data.problem.workload(),
                    make_plan(data.problem.shape(), {Schedule::zero_copy, Memory::mapped}));
  EXPECT_THAT([&] { executor.run(data.problem.arrays(Memory::pageable)); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("array 'input' is not")));
  EXPECT_THROW(Executor(data.problem.workload(), make_plan(EveryRole(7).shape(), {})),
               std::invalid_argument);
}

struct FailsOnce : EveryRole {
  using EveryRole::EveryRole;
  mutable std::atomic<bool> failed = false;

  void launch(const Chunk& chunk, cudaStream_t stream) const override {
    if (chunk.offset > 0 && !failed.exchange(true)) throw std::runtime_error("planted");
    EveryRole::launch(chunk, stream);
  }
};

TEST_F(GpuExecutor, RunsAgainAfterALaunchHasThrown) {
  for (const PlanSpec spec : {PlanSpec{Schedule::graph, Memory::pinned, 3, 4},
                              PlanSpec{Schedule::depth, Memory::staged, 4, 16},
                              PlanSpec{Schedule::depth, Memory::registered, 2, 4}}) {
    Data data(std::make_unique<FailsOnce>(5000));
    Executor executor(data.problem.workload(), make_plan(data.problem.shape(), spec));
    EXPECT_THAT([&] { executor.run(data.problem.arrays(spec.memory)); },
                ThrowsMessage<std::runtime_error>("planted"));
    data.problem.restore(spec.memory);
    executor.run(data.problem.arrays(spec.memory));
    EXPECT_NO_THROW(data.problem.verify(executor.results())) << describe(spec);
  }
}

TEST_F(GpuLargeTuning, LeavesTheCallersDataAloneAndGivesAPlanThatWorks) {
  for (const Memory memory : {Memory::pinned, Memory::pageable}) {
    Data data(20'000);
    auto& workload = dynamic_cast<EveryRole&>(data.problem.workload());
    const HostArrays arrays = data.problem.arrays(memory);
    const auto values = arrays.back().as<std::byte>();
    const Bytes before(values.begin(), values.end());

    const Plan plan =
        tune(workload, arrays, {.profile = machine_with_overheads(), .device_memory = 100'000});
    EXPECT_TRUE(std::ranges::equal(values, before));
    EXPECT_EQ(workload.sum(), 0U);
    EXPECT_LE(plan.arena_bytes, 100'000U);
    EXPECT_EQ(starts_pinned(plan.spec.memory), memory == Memory::pinned);

    Executor executor(workload, plan);
    executor.run(arrays);
    EXPECT_NO_THROW(data.problem.verify(executor.results()));
  }
}

TEST_F(GpuLargeTuning, CalibrationGivesAProfileThatReadsBack) {
  const std::string json = to_json(calibrate());
  EXPECT_EQ(to_json(parse_profile(json)), json);
}

TEST_F(GpuLargeGate, TimesOutBehindABlockingCallAndThenStaysOpen) {
  const Stream stream("gated");
  empty_kernel(stream.get());
  stream.synchronize();
  Gate gate;
  EXPECT_FALSE(gate.try_time(stream.get(), [&] { stream.synchronize(); }));
  EXPECT_FALSE(gate.stays_open());
  gate.time(stream.get(), [&] { stream.synchronize(); });
  EXPECT_TRUE(gate.stays_open());
}

}  // namespace
}  // namespace streamlap::testing
