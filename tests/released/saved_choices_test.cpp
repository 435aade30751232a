// stored/saved_choices1.json has an entry for each situation below. Release 0.1 wrote it, on one
// core of the fake GPU. Its keys and entries hold the numbers of `Role`, `Place` and `Taper`.
#include <array>
#include <filesystem>

#include <unistd.h>

#include "streamlap/detail/support/cores.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

class GpuReleasedChoices : public GpuTest {
 public:
  GpuReleasedChoices() {
    std::filesystem::copy_file(
        std::filesystem::path(__FILE__).replace_filename("stored/saved_choices1.json"), file,
        std::filesystem::copy_options::overwrite_existing);
  }
  ~GpuReleasedChoices() override { unlink(file.c_str()); }

  const std::filesystem::path file = ::testing::TempDir() + "released-" + std::to_string(getpid());

 private:
  CoreScope one_core_{{allowed_cores().front()}};
};

constexpr std::size_t released_items = 65'536;

TEST_F(GpuReleasedChoices, EveryScheduleMemoryAndTaperLoads) {
  const auto stored = std::to_array<PlanSpec>({
      {Schedule::serial, Memory::pinned, 1, 1},
      {Schedule::depth, Memory::pinned, 2, 4},
      {Schedule::breadth, Memory::pinned, 4, 4},
      {Schedule::engines, Memory::pinned, 3, 8},
      {.schedule = Schedule::taper, .streams = 3, .chunks = 4, .taper = Taper::falling},
      {.schedule = Schedule::taper, .streams = 3, .chunks = 4, .taper = Taper::rising},
      {.schedule = Schedule::taper, .streams = 3, .chunks = 4, .taper = Taper::peaked},
      {.schedule = Schedule::graph, .streams = 3, .chunks = 4, .replay = true},
      {Schedule::zero_copy, Memory::mapped, 1, 1},
      {.schedule = Schedule::paced, .streams = 3, .chunks = 4, .download_gbps = 25},
      {Schedule::movers, Memory::pinned, 3, 4},
      {Schedule::serial, Memory::pageable, 1, 1},
      {Schedule::engines, Memory::registered, 3, 4},
      {Schedule::depth, Memory::staged, 1, 4},
      {Schedule::pieces, Memory::staged, 1, 4},
      {Schedule::zero_copy, Memory::staged, 1, 4},
  });
  for (std::size_t length = released_items; const PlanSpec& spec : stored) {
    SCOPED_TRACE(describe(spec));
    const Where where = starts_pinned(spec.memory) ? Where::pinned : Where::pageable;
    const Values values = noise(++length);
    const Placed in(where, values);
    const Placed out(where, length);
    const Scaler pipeline = scaler(length, scale,
                                   {.time_budget = brief_tuning,
                                    .saved_choices = file,
                                    .may_register = spec.memory == Memory::registered,
                                    .replayable = spec.replay});
    FunctionWorkload workload = pipeline.workload(length, Value{3});
    TuneReport report;
    Executor executor(workload, tune(workload, {in.input(), out.span()},
                                     {.time_budget = brief_tuning,
                                      .may_register = spec.memory == Memory::registered,
                                      .saved_choices = file,
                                      .report = &report}));
    executor.run({in.input(), out.span()});
    EXPECT_TRUE(report.loaded);
    EXPECT_EQ(report.chosen.schedule, spec.schedule);
    EXPECT_EQ(report.chosen.memory, spec.memory);
    EXPECT_EQ(report.chosen.taper, spec.taper);
    EXPECT_EQ(report.chosen.chunks, spec.chunks);
    EXPECT_EQ(out.read(), blended(values, 3));
  }
}

TEST_F(GpuReleasedChoices, APipelineFindsItsChoiceForEveryMixOfMemory) {
  // At the shorter length, a pageable array beside a pinned one is mirrored.
  for (const std::size_t length : {std::size_t{1024}, released_items}) {
    for (const Where from : writable_places) {
      for (const Where to : writable_places) {
        const Values values = noise(length);
        const Placed in(from, values);
        const Placed out(to, length);
        Scaler pipeline =
            scaler(length, scale, {.time_budget = brief_tuning, .saved_choices = file});
        pipeline.run(in.input(), out.span(), Value{3});
        EXPECT_TRUE(pipeline.report().loaded) << describe(pipeline.report());
        pipeline.submit(in.input(), out.span(), Value{5}).wait();
        EXPECT_TRUE(pipeline.report().loaded) << describe(pipeline.report());
        EXPECT_EQ(out.read(), blended(values, 5));
      }
    }
  }
}

TEST_F(GpuReleasedChoices, AWorkloadWithEveryRoleFindsItsChoice) {
  constexpr std::size_t items = 1024;
  constexpr std::size_t bytes = sizeof(Value);
  FunctionWorkload workload({items,
                             {{"in", Role::in, bytes, 2},
                              {"out", Role::out, bytes},
                              {"in_out", Role::in_out, bytes},
                              {"shared", Role::shared, items * bytes},
                              {"partial", Role::partial, bytes},
                              {"carried", Role::carried, items * bytes},
                              {"packed", Role::packed, bytes}}},
                            [](const Chunk& chunk, cudaStream_t stream) {
                              fill_async(chunk.array<Value>(1), 1, chunk.count * bytes, stream);
                              fill_async(chunk.array<Value>(4), 0, bytes, stream);
                            });
  const PinnedBuffer<Value> memory(6 * items);
  std::ranges::copy(noise(memory.size()), memory.begin());
  HostArrays arrays;
  for (Value* first = memory.begin(); first != memory.end(); first += items)
    arrays.emplace_back(std::span(first, items));
  TuneReport report;
  tune(workload, arrays, {.time_budget = brief_tuning, .saved_choices = file, .report = &report});
  EXPECT_TRUE(report.loaded);
}

}  // namespace
}  // namespace streamlap::testing
