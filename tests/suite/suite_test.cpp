// The real suite, from its cases to their verified figures, on the fake GPU.
#include "streamlap/suite.hpp"

#include <atomic>
#include <map>
#include <numeric>

#include <gmock/gmock.h>

#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/staging/pool.hpp"
#include "streamlap/pipeline.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap {
namespace {

using fake_gpu::Order;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::size_t items = 3000;

enum class Fault : std::uint8_t { none, stops_writing, wrong_offset, wrong_stream };

// out = in + index, and total += in. Its fault begins when `faulty` is set.
struct AddIndex : VerifiedWorkload {
  Fault fault;
  std::shared_ptr<std::atomic<bool>> faulty;

  AddIndex(Fault planted, std::shared_ptr<std::atomic<bool>> when)
      : fault(planted), faulty(std::move(when)) {}

  [[nodiscard]] Shape shape() const override {
    return {.items = items,
            .arrays = {{"in", Role::in, sizeof(int)},
                       {"out", Role::out, sizeof(int)},
                       {"total", Role::in_out, sizeof(int)}},
            .replayable = true};
  }

  void launch(const Chunk& chunk, cudaStream_t stream) const override {
    const auto body = [this, chunk] {
      const Fault now = *faulty ? fault : Fault::none;
      const auto array = [&](std::size_t index) {
        return static_cast<int*>(fake_gpu::host_address(chunk.arrays[index]));
      };
      const int* in = array(0);
      int* out = array(1);
      int* total = array(2);
      const std::size_t first = now == Fault::wrong_offset ? 0 : chunk.offset;
      for (std::size_t i = 0; i < chunk.count; ++i) {
        if (now != Fault::stops_writing) out[i] = in[i] + static_cast<int>(first + i);
        total[i] += in[i];
      }
    };
    const std::size_t bytes = chunk.count * sizeof(int);
    fake_gpu::launch(
        fault == Fault::wrong_stream ? nullptr : stream, body,
        {{chunk.arrays[0], bytes}, {chunk.arrays[1], bytes}, {chunk.arrays[2], bytes}});
  }

  void fill(const HostArrays& inputs) const override {
    std::iota(inputs[0].as<int>().begin(), inputs[0].as<int>().end(), 7);
    std::ranges::fill(inputs[2].as<int>(), 1000);
  }

  void verify(const HostArrays& inputs, const HostArrays& results) const override {
    const auto in = inputs[0].as<int>();
    expect_values("out", results[1].as<int>(),
                  [&](std::size_t i) { return in[i] + static_cast<int>(i); });
    expect_values("total", results[2].as<int>(), [&](std::size_t i) { return in[i] + 1000; });
  }

  [[nodiscard]] std::string row_label() const override { return "the workload's word"; }
};

// Calibrating on the fake would take seconds, and measure nothing.
MachineProfile given_profile() {
  return {"Fake GPU", 2, 50, 50, 40, 40, 45, 45, 40, 2, 3, 1, 1, 1, 2, 2, 5};
}

class SuiteOnFake : public ::testing::Test {
 protected:
  Suite& open_empty(const fake_gpu::Machine& machine, Options options = {}) {
    suite_.reset();
    bench_.reset();
    StagingPool::release_all();
    fake_gpu::reset(machine);
    *faulty_ = false;
    options.trace = false;
    bench_ = std::make_unique<Workbench>(options, given_profile());
    suite_ = std::make_unique<Suite>(*bench_);
    return *suite_;
  }

  void open(const fake_gpu::Machine& machine, Fault fault = Fault::none,
            const Options& options = {}) {
    open_empty(machine, options);
    const ProblemSpec problem{.workload = "add", .size = items, .make = [=, this] {
                                return std::make_unique<AddIndex>(fault, faulty_);
                              }};
    suite_->add_pipelines(problem, Coverage::every_schedule);
    suite_->add_kernel(problem);
  }

  const Case& named(const std::string& part) const {
    const auto found = std::ranges::find_if(suite_->cases(), [&](const Case& benchmark) {
      return benchmark.id.name().find(part) != std::string::npos;
    });
    if (found == suite_->cases().end()) throw std::logic_error("no case has " + part);
    return *found;
  }

  VerifiedDigests& verified() { return bench_->verified(); }

  // As the runner does it. A fault begins with the last iteration, after right results were left.
  Figures measure(const Case& benchmark) {
    *faulty_ = false;
    if (bench_->options().take_turns) benchmark.load();
    const auto measurement = benchmark.set_up();
    RunningMean time;
    if (bench_->options().take_turns) {
      measurement->prepare_for_time_only();
      measurement->iterate();
      measurement->prepare(true);
      *faulty_ = true;
      return measurement->conclude(measurement->iterate());
    }
    for (const bool last : {false, true}) {
      measurement->prepare(last);
      *faulty_ = last;
      time.add(measurement->iterate());
    }
    return measurement->conclude(time.take());
  }

  // The reason for each skip, by name. Anything but a verified row or a skip fails the test.
  std::map<std::string, std::string> run_default_cases() {
    std::map<std::string, std::string> skips;
    for (const Case& benchmark : suite_->cases()) {
      if (benchmark.on_request || benchmark.id.family == "kernel") continue;
      try {
        EXPECT_EQ(measure(benchmark).verified, 1);
      } catch (const Unsupported& reason) {
        skips[benchmark.id.name()] = reason.what();
      } catch (const std::exception& error) {
        ADD_FAILURE() << benchmark.id.name() << ": " << error.what();
      }
    }
    EXPECT_TRUE(bench_->usable());
    EXPECT_THAT(fake_gpu::violations(), IsEmpty());
    return skips;
  }

 private:
  std::shared_ptr<std::atomic<bool>> faulty_ = std::make_shared<std::atomic<bool>>();
  std::unique_ptr<Workbench> bench_;
  std::unique_ptr<Suite> suite_;
};

TEST_F(SuiteOnFake, EveryDefaultCaseIsVerifiedInEachOrder) {
  for (const Order order : {Order::lazy, Order::eager}) {
    open({.order = order, .seed = 1});
    EXPECT_THAT(run_default_cases(), IsEmpty());
  }
}

TEST_F(SuiteOnFake, AnEarlierRunsResultsCannotPassForTheLast) {
  open({}, Fault::stops_writing);
  for (const char* name : {"serial/pinned", "depth/pinned", "graph/pinned", "zero_copy/mapped",
                           "serial/pageable", "engines/registered", "depth/staged", "paced/pinned",
                           "movers/pinned", "pieces/staged", "zero_copy/staged"}) {
    EXPECT_THROW(measure(named(name)), WrongResult) << name;
  }
  EXPECT_THAT([&] { measure(named("auto/staged")); },
              ::testing::ThrowsMessage<std::exception>(HasSubstr("'out'")));
}

TEST_F(SuiteOnFake, AWrongOffsetIsNamedByItsIndex) {
  open({}, Fault::wrong_offset);
  EXPECT_THAT([&] { measure(named("streams:2/chunks:2")); },
              ::testing::ThrowsMessage<WrongResult>(HasSubstr("of 'out'")));
  EXPECT_EQ(measure(named("serial/pinned")).verified, 1);
}

TEST_F(SuiteOnFake, ACaseOnItsOwnHasAllItsFigures) {
  open({}, Fault::none, {.filter = "auto"});
  const Figures figures = measure(named("auto/pinned"));
  for (const auto member : {&Figures::against_best, &Figures::bound_us, &Figures::serial_us,
                            &Figures::kernel_alone_us, &Figures::link_floor_us, &Figures::event_us})
    EXPECT_GT(figures.*member, 0);
  EXPECT_THAT(figures.label, ::testing::EndsWith("; the workload's word"));
}

TEST_F(SuiteOnFake, OnlyARowThatIsNamedSoMayChooseAGraph) {
  open({}, Fault::none, {.take_turns = true});
  measure(named("auto/pinned"));
  EXPECT_EQ(fake_gpu::count_calls("cudaGraphLaunch"), 0U);
  measure(named("auto_replayable/pinned"));
  EXPECT_GT(fake_gpu::count_calls("cudaGraphLaunch"), 0U);
}

TEST_F(SuiteOnFake, ACaseThatTakesTurnsIsVerifiedAndMeetsNoRivals) {
  open({}, Fault::none, {.filter = "auto", .take_turns = true});
  EXPECT_THAT(run_default_cases(), IsEmpty());
  const Figures figures = measure(named("auto/pinned"));
  EXPECT_GT(figures.kernel_alone_us, 0);
  EXPECT_FALSE(figures.link_floor_us);
  EXPECT_FALSE(figures.against_best);
}

TEST_F(SuiteOnFake, OnlyResultsThatPassedBeforeAreSparedTheReference) {
  for (const char* name : {"streams:2/chunks:2", "pieces/staged"}) {
    open({}, Fault::none, {.take_turns = true});
    measure(named(name));
    const VerifiedDigests passed = verified();
    ASSERT_EQ(passed.known.size(), 1);
    measure(named(name));
    EXPECT_EQ(verified().known, passed.known);

    open({}, Fault::stops_writing, {.take_turns = true});
    verified() = passed;
    EXPECT_THROW(measure(named(name)), WrongResult);
    EXPECT_EQ(verified().known, passed.known);
  }
}

TEST_F(SuiteOnFake, OnlyTheCasesOfOneProblemShareTheirBaselines) {
  open({});
  const Figures first = measure(named("streams:4/chunks:16"));
  const Figures second = measure(named("engines/pinned"));
  EXPECT_EQ(second.serial_us, first.serial_us);
  EXPECT_EQ(second.kernel_alone_us, first.kernel_alone_us);
  EXPECT_NE(measure(named("auto/staged")).serial_us, first.serial_us);
  named("kernel/").load();
  EXPECT_NE(measure(named("engines/pinned")).serial_us, first.serial_us);
}

TEST_F(SuiteOnFake, OnlyAKernelOnHostMemorySaysThatItsCopiesAreInside) {
  open({});
  EXPECT_EQ(measure(named("zero_copy/mapped")).overlap_note, "in kernel");
  EXPECT_EQ(measure(named("zero_copy/staged")).overlap_note, "in kernel");
  EXPECT_EQ(measure(named("movers/pinned")).overlap_note, "");
}

TEST_F(SuiteOnFake, AQuickRunHasTheMapAndBothKindsOfMemory) {
  open({}, Fault::none, {.quick = true});
  EXPECT_THAT(run_default_cases(), IsEmpty());
  for (const char* name : {"streams:32/chunks:32", "serial/pageable", "auto/pinned", "auto/staged"})
    EXPECT_NO_THROW(named(name)) << name;
  EXPECT_THROW(named("taper"), std::logic_error);
}

TEST_F(SuiteOnFake, TheRaceCheckTunesOnce) {
  open({});
  const auto streams_made_in = [&](RacePass pass) {
    const std::size_t before = fake_gpu::count_calls("cudaStreamCreate");
    named("auto/pinned").rerun(pass);
    return fake_gpu::count_calls("cudaStreamCreate") - before;
  };
  const std::size_t with_tuning = streams_made_in(RacePass::normal);
  const std::size_t of_the_plan = streams_made_in(RacePass::serialised);
  EXPECT_LT(of_the_plan, with_tuning);
  EXPECT_EQ(streams_made_in(RacePass::normal), of_the_plan);
  EXPECT_LE(streams_made_in(RacePass::delayed), 3 * of_the_plan);
}

TEST_F(SuiteOnFake, OtherMachinesGiveARowOrASkipWithItsReason) {
  for (const fake_gpu::Machine& machine :
       {fake_gpu::Machine{.driver_version = 12040}, fake_gpu::Machine{.wsl2 = true},
        fake_gpu::Machine{.coherent_pageable_memory = true},
        fake_gpu::Machine{.clock_tick = std::chrono::microseconds(32)}}) {
    open(machine);
    for (const auto& [name, reason] : run_default_cases()) {
      EXPECT_THAT(name, ::testing::Not(HasSubstr("/auto/"))) << reason;
      EXPECT_NE(reason, "");
    }
  }
}

TEST_F(SuiteOnFake, StagingKeepsWithinThePinnedMemoryFlag) {
  const auto pinned_by = [&](const char* name, std::size_t limit) {
    const auto make = [] {
      return std::make_unique<AddIndex>(Fault::none, std::make_shared<std::atomic<bool>>());
    };
    open_empty({}, {.pinned_memory = limit})
        .add_pipelines({.workload = "add", .make = make}, Coverage::every_schedule);
    EXPECT_EQ(measure(named(name)).verified, 1);
    return fake_gpu::peak().pinned_bytes;
  };
  for (const char* name : {"depth/staged", "pieces/staged", "zero_copy/staged"})
    EXPECT_LT(pinned_by(name, 8 * kibi), pinned_by(name, mebi)) << name;
}

// Keeps the multiples of the divisor, with a state for each stream.
void add_multiples(Suite& suite) {
  const auto multiples = [](std::size_t size) {
    const Pipeline pipeline(
        size, In<int>("all"), Packed<int>("kept"),
        PerStream([](const StreamInfo& info) { return info.stream; }),
        [](Launch, Span<const int> all, PackedSpan<int> kept, cudaStream_t own, int divisor) {
          fake_gpu::launch(own, [=] {
            for (const int value : all) {
              if (value % divisor == 0 && *kept.count < kept.values.size())
                kept.values[(*kept.count)++] = value;
            }
          });
        });
    return pipeline.workload(size, 3);
  };
  suite.add_workload("multiples", {items}, multiples,
                     {.fill =
                          [](const HostArrays& inputs) {
                            std::iota(inputs[0].as<int>().begin(), inputs[0].as<int>().end(), 0);
                          },
                      .verify =
                          [](const HostArrays&, const HostArrays& results) {
                            const auto kept = results[1].as<int>();
                            if (kept.size() != items / 3)
                              throw std::runtime_error("the wrong number was kept");
                            expect_values("kept", kept, [](std::size_t index) {
                              return 3 * static_cast<int>(index);
                            });
                          }});
}

TEST_F(SuiteOnFake, APipelinesDefinitionIsMeasuredAndCheckedForRaces) {
  Suite& suite = open_empty({.order = Order::eager});
  add_multiples(suite);
  EXPECT_THAT(run_default_cases(), IsEmpty());
  EXPECT_EQ(measure(named("kernel/multiples")).verified, 1);
  for (const char* name : {"engines/pinned", "paced/pinned", "pieces/staged", "zero_copy/staged"}) {
    for (const RacePass pass : {RacePass::normal, RacePass::delayed, RacePass::serialised})
      EXPECT_NO_THROW(named(name).rerun(pass)) << name;
  }
}

TEST_F(SuiteOnFake, TheRaceCheckCatchesALaunchOnAnotherStreamInEveryKindOfPlan) {
  open({}, Fault::wrong_stream);
  for (const char* name : {"depth/pinned", "movers/pinned", "pieces/staged"}) {
    EXPECT_THROW(named(name).rerun(RacePass::delayed), WrongResult) << name;
    EXPECT_NO_THROW(named(name).rerun(RacePass::serialised)) << name;
  }
}

TEST_F(SuiteOnFake, AFullCardGivesARowOrASkipThatNamesTheMemory) {
  for (const std::size_t bytes : {8 * kibi, 60 * kibi, 200 * kibi}) {
    open({.device_memory = bytes});
    const auto skips = run_default_cases();
    for (const auto& [name, reason] : skips) EXPECT_THAT(reason, HasSubstr("memory")) << name;
    EXPECT_EQ(skips.empty(), bytes == 200 * kibi);
    EXPECT_THROW(measure(named("kernel/")), Unsupported);
  }
}

}  // namespace
}  // namespace streamlap
