// What only the fake GPU can show: other orders, failing calls and other people's machines.
#include "streamlap/detail/staging/pool.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"
#include "tests/gpu/backend.hpp"
#include "tests/gpu/every_role.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"
#include "tests/model/ideal_machine.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::ThrowsMessage;
using Failures = GpuTest;
using OtherMachines = GpuTest;
using StreamOrders = GpuTest;

TEST_F(StreamOrders, DoNotChangeAnyPlansResults) {
  RandomPlans random(21);
  for (std::uint64_t seed = 0; seed < 240; ++seed) {
    fake_gpu::reset({.order = static_cast<fake_gpu::Order>(seed % 3), .seed = seed});
    auto workload = std::make_unique<EveryRole>(random.between(1, 600));
    PlanSpec spec = random.spec(workload->shape());
    spec.streams = std::min<std::size_t>(spec.streams, 6);
    ASSERT_NO_THROW(run_planned(std::move(workload), spec)) << seed << ": " << describe(spec);
    ASSERT_EQ(faults_of_test(), "") << seed << ": " << describe(spec);
  }
}

// The control: these orders do expose a race.
TEST_F(StreamOrders, ShowAMissingWait) {
  int wrong = 0;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    fake_gpu::reset({.seed = seed});
    Data data(500);
    Plan plan = make_plan(data.problem.shape(), {Schedule::engines, Memory::pinned, 3, 4});
    plan.steps.erase(std::ranges::find(plan.steps, StepKind::wait, &Step::kind));
    Executor executor(data.problem.workload(), plan);
    data.problem.poison(Memory::pinned, executor.resources());
    data.problem.restore(Memory::pinned);
    executor.run(data.problem.arrays(Memory::pinned));
    try {
      data.problem.verify(executor.results());
    } catch (const std::runtime_error&) {
      ++wrong;
    }
  }
  EXPECT_GT(wrong, 0);
}

// Fails every `stride`th call of `action` in turn. It may throw a CUDA error or succeed.
void fail_each_call(bool sticky, std::size_t stride, const std::function<void()>& action) {
  const fake_gpu::Usage before = fake_gpu::live();
  std::size_t thrown = 0;
  for (std::size_t nth = 1;; nth += stride) {
    SCOPED_TRACE("call " + std::to_string(nth));
    fake_gpu::reset({.seed = nth});
    fake_gpu::fail({.nth = nth, .sticky = sticky});
    try {
      action();
    } catch (const CudaError& error) {
      ++thrown;
      ASSERT_EQ(error.status(), cudaErrorUnknown) << error.what();
    }
    ASSERT_FALSE(fake_gpu::work_pending());
    ASSERT_THAT(fake_gpu::violations(), IsEmpty());
    StagingPool::release_all();
    ASSERT_EQ(fake_gpu::live(), before);
    if (!fake_gpu::failure_happened()) break;
  }
  fake_gpu::reset();
  EXPECT_GT(thrown, 0U);
}

TEST_F(Failures, OfAnyCallLeaveAnExecutorIdleAndUsable) {
  Data data(300);
  for (PlanSpec spec : assorted_specs(data.problem.shape())) {
    spec.streams = std::min<std::size_t>(spec.streams, 3);
    spec.chunks = std::min<std::size_t>(spec.chunks, 3);
    SCOPED_TRACE(describe(spec));
    const Plan plan = make_plan(data.problem.shape(), spec);
    for (const bool sticky : {false, true}) {
      fail_each_call(sticky, sticky ? 3 : 1, [&] {
        Executor executor(data.problem.workload(), plan, {.devices = std::vector(spec.devices, 0)});
        const auto run = [&] {
          data.problem.restore(spec.memory);
          executor.run(data.problem.arrays(spec.memory));
          data.problem.verify(executor.results());
        };
        try {
          run();
        } catch (const CudaError&) {
          EXPECT_FALSE(fake_gpu::work_pending()) << "something still touches the caller's memory";
          if (!sticky) {
            EXPECT_NO_THROW(run());
          }
          throw;
        }
      });
    }
  }
}

TEST_F(Failures, OfAnyCallGiveAPipelineAnErrorOrTheRightResult) {
  for (const Where where : {Where::pinned, Where::pageable}) {
    const Placed in(where, noise(200));
    const Placed out(where, 200);
    for (const bool sticky : {false, true}) {
      fail_each_call(sticky, sticky ? 7 : 3, [&] {
        Scaler pipeline = scaler(200, scale, {.frames_in_flight = 2, .time_budget = {}});
        for (const Value gain : {2, 3}) {
          pipeline.submit(in.input(), out.span(), gain).wait();
          EXPECT_TRUE(std::ranges::equal(out.span(), blended(noise(200), gain)));
        }
      });
    }
  }
}

TuneReport tune_and_verify(Memory memory, TuneOptions options = {}, std::size_t items = 30'000) {
  Data data(items);
  TuneReport report;
  options.profile = machine_with_overheads();
  options.report = &report;
  Executor executor(data.problem.workload(),
                    tune(data.problem.workload(), data.problem.arrays(memory), options));
  executor.run(data.problem.arrays(memory));
  data.problem.verify(executor.results());
  return report;
}

TEST_F(OtherMachines, ADriverWithoutBatchedCopiesRunsEveryPlan) {
  const PlanSpec batched{Schedule::engines, Memory::pinned, 3, 4};
  run_planned(std::make_unique<EveryRole>(500), batched);
  EXPECT_EQ(fake_gpu::count_calls("cudaMemcpyBatchAsync") > 0, CUDART_VERSION >= 12080);
  fake_gpu::reset({.driver_version = 12040});
  for (const PlanSpec& spec : assorted_specs(EveryRole(500).shape()))
    run_planned(std::make_unique<EveryRole>(500), spec);
  EXPECT_EQ(fake_gpu::count_calls("cudaMemcpyBatchAsync"), 0U);
}

TEST_F(OtherMachines, Wsl2sRegisteredMemoryIsNeitherBatchedNorMapped) {
  fake_gpu::reset({.wsl2 = true});
  run_planned(std::make_unique<EveryRole>(500), {Schedule::engines, Memory::registered, 3, 4});
  Values in = noise(5000);
  Values out(5000);
  std::vector<Owned<void*, cudaHostUnregister>> registered;
  for (Values* array : {&in, &out}) {
    check(cudaHostRegister(array->data(), array->size() * sizeof(Value), 0), "cudaHostRegister");
    registered.emplace_back(array->data());
  }
  scaler(5000).run(in, out, Value{2});
  EXPECT_EQ(out, blended(in, 2));
}

TEST_F(OtherMachines, CoherentPageableMemoryIsTriedInPlace) {
  fake_gpu::reset({.coherent_pageable_memory = true});
  const std::vector<Trial> trials = tune_and_verify(Memory::pageable).trials;
  EXPECT_TRUE(std::ranges::any_of(trials, [](const Trial& trial) {
    return trial.spec.memory == Memory::mapped &&
           (trial.time || trial.dropped.ends_with("slow on mapped memory"));
  }));
  EXPECT_EQ(fake_gpu::count_calls("cuStreamWriteValue64"), 0U) << "nothing is staged";
}

TEST_F(OtherMachines, LittleDeviceMemoryGivesSmallChunksOrItsReason) {
  fake_gpu::reset({.device_memory = 200 * kibi});
  for (const Memory memory : {Memory::pinned, Memory::pageable}) {
    EXPECT_NO_THROW(tune_and_verify(memory, {.time_budget = brief_tuning}, 100'000));
  }
  EXPECT_THAT([] { calibrate(); }, ThrowsMessage<Unsupported>(HasSubstr("memory")));
}

TEST_F(OtherMachines, CalibrationKeepsWithinItsLimit) {
  EXPECT_GT(calibrate(16 * mebi).h2d_gbps, 0);
  EXPECT_LE(fake_gpu::peak().device_bytes - fake_gpu::live().device_bytes, 16 * mebi);
}

TEST_F(OtherMachines, PinnedMemoryStaysWithinItsLimit) {
  constexpr std::size_t items = 1'000'000;
  const Values in = noise(items);
  Values out(items);
  scaler(items, scale, {.pinned_memory = 300 * kibi, .time_budget = brief_tuning})
      .run(in, out, Value{2});
  EXPECT_TRUE(out == blended(in, 2));
  EXPECT_LE(fake_gpu::peak().pinned_bytes - fake_gpu::live().pinned_bytes, 300 * kibi);
}

}  // namespace
}  // namespace streamlap::testing
