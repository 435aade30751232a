#include "tests/gpu/every_role.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuExecutor = GpuTest;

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

TEST_F(GpuExecutor, RefusesToMapPageableMemoryOrToRunAnotherShape) {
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
  for (const PlanSpec& spec : {PlanSpec{Schedule::graph, Memory::pinned, 3, 4},
                               PlanSpec{Schedule::depth, Memory::staged, 4, 16},
                               PlanSpec{Schedule::pieces, Memory::staged, 4, 16},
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

// The arrays of a pipeline, under plans that its tuner would seldom choose.
TEST_F(GpuExecutor, RunsRandomPlansWithPitchedAndPackedArraysInAnyPlace) {
  constexpr std::size_t width = 3;
  constexpr std::size_t pitch = 5;
  const Pipeline definition(1000, InRows<Value>("rows", width), OutRows<Value>("doubled", width),
                            In<Value>("values"), Packed<Value>("kept"),
                            [](Launch at, Rows<const Value> in, Rows<Value> out,
                               Span<const Value> values, PackedSpan<Value> kept) {
                              enqueue(Blend{in, out, 2}, at.stream);
                              enqueue(KeepMultiples{values, kept, 3}, at.stream);
                            });
  RandomPlans random(4);
  for (int trial = 0; trial < 60; ++trial) {
    const std::size_t items = random.between(1, 300);
    FunctionWorkload workload = definition.workload(items);
    const PlanSpec spec = random.spec(workload.shape());
    SCOPED_TRACE(describe(spec));
    Places places;
    const auto place = [&](const Values& values) {
      const bool on_device = spec.devices == 1 && random.between(0, 3) == 0;
      places.push_back(on_device ? Place::device : Place::usual);
      if (on_device) return Placed(Where::device, values);
      return Placed(starts_pinned(spec.memory) ? Where::pinned : Where::pageable, values);
    };
    const Values rows = noise(items * pitch);
    Values wanted = noise(items);
    const std::array arrays{place(rows), place(Values(items * pitch, 7)), place(wanted),
                            place(Values(items))};
    const auto pitched = [&](const Placed& array) {
      return HostArray::rows(array.span().data(), items, width, pitch * sizeof(Value));
    };
    Executor executor(workload, make_plan(workload.shape(), spec, places),
                      {.devices = std::vector(spec.devices, 0)});
    executor.run({pitched(arrays[0]), pitched(arrays[1]), arrays[2].span(), arrays[3].span()});

    Values doubled(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) doubled[i] = i % pitch < width ? 2 * rows[i] : 7;
    ASSERT_EQ(arrays[1].read(), doubled);
    std::erase_if(wanted, [](Value value) { return value % 3 != 0; });
    ASSERT_EQ(executor.results()[3].bytes(), wanted.size() * sizeof(Value));
    wanted.resize(items);
    ASSERT_EQ(arrays[3].read(), wanted);
  }
}

// New buffers usually get the addresses of those just freed.
TEST_F(GpuExecutor, NeverReplaysAGraphOnFreedBuffers) {
  FunctionWorkload workload = scaler(1000).workload(1000, Value{2});
  for (const PlanSpec& spec :
       {PlanSpec{Schedule::graph, Memory::pinned, 3, 4},
        PlanSpec{.schedule = Schedule::zero_copy, .memory = Memory::mapped, .replay = true}}) {
    Executor executor(workload, make_plan(workload.shape(), spec));
    for (unsigned frame = 0; frame < 10; ++frame) {
      const Placed in(Where::pinned, noise(1000, frame));
      const Placed out(Where::pinned, 1000);
      executor.run({in.span(), out.span()});
      ASSERT_EQ(out.read(), blended(in.read(), 2));
    }
  }
}

TEST_F(GpuExecutor, IsNotBlamedForTheCallersEarlierError) {
  Data data;
  Executor executor(data.problem.workload(), make_plan(data.problem.shape(), {}));
  void* pointer = nullptr;
  ASSERT_EQ(cudaMalloc(&pointer, std::size_t{1} << 50U), cudaErrorMemoryAllocation);
  executor.run(data.problem.arrays(Memory::pinned));
  EXPECT_NO_THROW(data.problem.verify(executor.results()));
}

TEST_F(GpuExecutor, NamesARefusedLaunchAlsoInACapture) {
  FunctionWorkload workload(
      scaler(100).workload(100, Value{1}).shape(),
      [](const Chunk&, cudaStream_t stream) { enqueue_too_large_a_block(stream); });
  const Placed in(Where::pinned, 100);
  const Placed out(Where::pinned, 100);
  for (const Schedule schedule : {Schedule::graph, Schedule::engines}) {
    Executor executor(workload, make_plan(workload.shape(), {schedule, Memory::pinned, 3, 4}));
    EXPECT_THAT([&] { executor.run({in.span(), out.span()}); },
                ThrowsMessage<CudaError>(HasSubstr("the workload's launch of chunk 0: ")));
  }
}

// One array as two inputs, in memory that can only be read.
TEST_F(GpuExecutor, RegistersOverlappingReadOnlyInputsOnce) {
  const Pipeline definition(
      5000, In<Value>("a"), In<Value>("b"), Out<Value>("c"),
      [](Launch at, auto /*a*/, Span<const Value> b, Span<Value> c) { scale(at, b, c, 3); });
  FunctionWorkload workload = definition.workload(5000);
  const Placed in(Where::read_only, noise(5000));
  Values out(5000);
  Executor(workload, make_plan(workload.shape(), {Schedule::engines, Memory::registered, 3, 4}))
      .run({in.input(), in.input(), out});
  EXPECT_EQ(out, blended(noise(5000), 3));
}

}  // namespace
}  // namespace streamlap::testing
