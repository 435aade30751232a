#include <filesystem>
#include <fstream>
#include <thread>

#include "streamlap/detail/support/warnings.hpp"
#include "tests/gpu/every_role.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"
#include "tests/model/ideal_machine.hpp"

namespace streamlap::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuTuning = GpuTest;
using GpuLargeTuning = GpuTest;

constexpr std::size_t tuned_items = 20'000;

// Long enough for every candidate to have a trial.
TuneOptions reporting_to(TuneReport& report) {
  return {.profile = machine_with_overheads(),
          .time_budget = std::chrono::minutes(1),
          .report = &report};
}

bool replays(const Trial& trial) { return trial.spec.replay; }
bool registers(const Trial& trial) { return trial.spec.memory == Memory::registered; }

TEST_F(GpuTuning, LeavesTheCallersDataAloneAndGivesAPlanThatWorks) {
  for (const Memory memory : {Memory::pinned, Memory::pageable}) {
    Data data(20'000);
    auto& workload = dynamic_cast<EveryRole&>(data.problem.workload());
    const HostArrays arrays = data.problem.arrays(memory);
    const auto values = arrays.back().as<std::byte>();
    const Bytes before(values.begin(), values.end());

    const Plan plan = tune(workload, arrays,
                           {.profile = machine_with_overheads(),
                            .device_memory = 100'000,
                            .time_budget = brief_tuning});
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

TEST_F(GpuTuning, TriesGraphsOnlyWhereTheWorkloadAllowsThem) {
  const Placed in(Where::pinned, noise(tuned_items));
  const Placed out(Where::pinned, tuned_items);
  for (const bool replayable : {false, true}) {
    Value gain = 1;
    FunctionWorkload workload =
        scaler(tuned_items, [&](Launch at, auto x, auto y, Value) { scale(at, x, y, gain); },
               {.replayable = replayable})
            .workload(tuned_items, Value{});
    TuneReport report;
    Executor executor(workload, tune(workload, {in.span(), out.span()}, reporting_to(report)));
    EXPECT_EQ(std::ranges::any_of(report.trials, replays), replayable) << describe(report);
    for (; gain <= (replayable ? 1U : 3U); ++gain) {
      executor.run({in.span(), out.span()});
      EXPECT_EQ(out.read(), blended(in.read(), gain));
    }
  }
}

TEST_F(GpuTuning, RegistersOnlyOnRequest) {
  FunctionWorkload workload = scaler(tuned_items).workload(tuned_items, Value{2});
  const Placed in(Where::read_only, noise(tuned_items));
  Values out(tuned_items);
  for (const bool may_register : {false, true}) {
    TuneReport report;
    TuneOptions options = reporting_to(report);
    options.may_register = may_register;
    tune(workload, {in.input(), out}, options);
    EXPECT_EQ(std::ranges::any_of(report.trials, registers), may_register);
  }
}

TEST_F(GpuTuning, ThreadsMayShareAnInput) {
  const Values in = noise(tuned_items);
  std::vector<Values> outs(4, Values(tuned_items));
  {
    std::vector<std::jthread> threads;
    threads.reserve(outs.size());
    for (Values& out : outs) {
      threads.emplace_back([&] {
        FunctionWorkload workload = scaler(tuned_items).workload(tuned_items, Value{5});
        Executor(workload, tune(workload, {in, out}, {.time_budget = brief_tuning})).run({in, out});
      });
    }
  }
  EXPECT_THAT(outs, Each(blended(in, 5)));
}

TEST_F(GpuTuning, ServesAnInputOnTheDevice) {
  FunctionWorkload workload = scaler(tuned_items).workload(tuned_items, Value{2});
  const Placed in(Where::device, noise(tuned_items));
  Values out(tuned_items);
  Executor(workload, tune(workload, {in.span(), out}, {.time_budget = brief_tuning}))
      .run({in.span(), out});
  EXPECT_EQ(out, blended(noise(tuned_items), 2));
}

TEST_F(GpuTuning, DropsACandidateThatCannotRunAndSaysWhy) {
  const auto refuses_mapped = [](Launch at, auto in, auto out, Value gain) {
    if (at.mapped) throw std::runtime_error("no mapped memory, please");
    scale(at, in, out, gain);
  };
  FunctionWorkload workload = scaler(tuned_items, refuses_mapped).workload(tuned_items, Value{2});
  const Placed in(Where::pinned, noise(tuned_items));
  const Placed out(Where::pinned, tuned_items);
  TuneReport report;
  EXPECT_NE(tune(workload, {in.span(), out.span()}, reporting_to(report)).spec.schedule,
            Schedule::zero_copy);
  EXPECT_THAT(describe(report), HasSubstr(": no mapped memory, please"));
}

TEST_F(GpuTuning, KeepsALaunchThatDependsOnItsChunksInOneAndWarns) {
  const auto by_chunk = [](Launch at, auto in, auto out, Value) {
    scale(at, in, out, at.offset == 0 ? 1 : 2);
  };
  FunctionWorkload workload = scaler(tuned_items, by_chunk).workload(tuned_items, Value{});
  static std::string warning;
  send_warnings_to([](const std::string& text) { warning = text; });
  for (const Where where : {Where::pinned, Where::pageable}) {
    const Placed in(where, noise(tuned_items));
    const Placed out(where, tuned_items);
    TuneReport report;
    EXPECT_EQ(tune(workload, {in.span(), out.span()}, reporting_to(report)).chunks.size(), 1U);
    EXPECT_THAT(report.trials, Contains(Field(&Trial::wrong, true)));
  }
  send_warnings_to(nullptr);
  EXPECT_THAT(std::exchange(warning, {}), HasSubstr("'out' differs at item"));
}

TEST_F(GpuTuning, AllowsRoundingWithinAToleranceOnly) {
  const Pipeline definition(tuned_items, In<float>("in"), Out<float>("out"),
                            [](Launch at, auto in, auto out) {
                              enqueue(Shift{in, out, at.offset == 0 ? 1 : 1.0001F}, at.stream);
                            });
  FunctionWorkload workload = definition.workload(tuned_items);
  std::vector<float> in(tuned_items);
  for (std::size_t item = 0; item < tuned_items; item += 3) in[item] = 0.5F;
  std::vector<float> out(tuned_items);
  for (const double tolerance : {1e-3, 1e-5}) {
    TuneReport report;
    TuneOptions options = reporting_to(report);
    options.tolerance = Tolerance{.relative = tolerance};
    tune(workload, {in, out}, options);
    EXPECT_EQ(std::ranges::any_of(report.trials, &Trial::wrong), tolerance < 1e-4);
  }
}

TEST_F(GpuTuning, DividesALaunchThatNeverRepeatsOnlyIfToldNotToCompare) {
  const Values in = noise(tuned_items);
  Values out(tuned_items);
  Value gain = 0;
  const auto run = [&](bool compares) {
    scaler(tuned_items, [&](Launch at, auto x, auto y, Value) { scale(at, x, y, ++gain); },
           {.device_memory = 100'000, .time_budget = brief_tuning, .compares_outputs = compares})
        .run(in, out, Value{});
  };
  EXPECT_THAT([&] { run(true); },
              ThrowsMessage<std::runtime_error>(HasSubstr("two runs of the same items")));
  run(false);
  EXPECT_EQ(out.back(), gain * in.back());
}

TEST_F(GpuTuning, StopsTrialsWhenItsBudgetIsSpent) {
  FunctionWorkload workload = scaler(tuned_items).workload(tuned_items, Value{2});
  const Placed in(Where::pinned, noise(tuned_items));
  const Placed out(Where::pinned, tuned_items);
  TuneReport report;
  tune(workload, {in.span(), out.span()}, {.time_budget = {}, .report = &report});
  EXPECT_THAT(report.trials, Each(Field(&Trial::time, std::nullopt)));
  EXPECT_EQ(report.chosen.schedule, report.trials.front().spec.schedule);
}

TEST_F(GpuTuning, LoadsASavedChoiceForTheSameShapeOnly) {
  const std::filesystem::path file = ::testing::TempDir() + "choices-" + std::to_string(getpid());
  const auto tuned = [&](std::size_t length) {
    Scaler pipeline = scaler(length, scale, {.time_budget = brief_tuning, .saved_choices = file});
    const Values in = noise(length);
    Values out(length);
    pipeline.run(in, out, Value{3});
    EXPECT_EQ(out, blended(in, 3));
    return pipeline.report();
  };
  const TuneReport first = tuned(tuned_items);
  EXPECT_FALSE(first.loaded);
  EXPECT_FALSE(tuned(tuned_items / 2).loaded);
  const TuneReport again = tuned(tuned_items);
  EXPECT_TRUE(again.loaded);
  EXPECT_EQ(describe(again.chosen), describe(first.chosen));

  std::ofstream(file) << "my notes";
  EXPECT_THAT([&] { tuned(tuned_items); }, ThrowsMessage<UsageError>(HasSubstr(file.string())));
  EXPECT_EQ(std::filesystem::file_size(file), 8U);
  std::filesystem::remove(file);
}

}  // namespace
}  // namespace streamlap::testing
