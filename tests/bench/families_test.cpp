// The suite's own families that need no workload's kernels, on the fake GPU.
#include "bench/families.hpp"

#include <atomic>
#include <future>
#include <map>
#include <set>
#include <thread>

#include <gmock/gmock.h>

#include "kernels/fdtd/fdtd.hpp"
#include "kernels/fill_gpu.hpp"
#include "kernels/progress.hpp"
#include "kernels/tone_map/tone_map.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap::kernels {
namespace {

// A fault of the stand-in: its gain goes no higher.
std::optional<float> highest_gain;

}  // namespace

void tone_map(const float* light, float* shade, std::size_t pixels, float gain,
              cudaStream_t stream) {
  gain = std::min(gain, highest_gain.value_or(gain));
  const auto body = [=] {
    for (std::size_t pixel = 0; pixel < pixels; ++pixel)
      shade[pixel] = shade_of(light[pixel], gain);
  };
  fake_gpu::launch(stream, body,
                   {{light, pixels * sizeof(float)}, {shade, pixels * sizeof(float)}});
}

void fdtd_stepwise(const FdtdSteps& /*run*/, cudaStream_t stream) {
  fake_gpu::launch(stream, [] {});
}

void fill_gpu(Microseconds length, int /*waves*/, cudaStream_t stream) {
  fake_gpu::launch_when(stream, fake_gpu::after(length), [] {});
}

void spin_then_report(Microseconds length, unsigned* counter, unsigned value, cudaStream_t stream) {
  fake_gpu::launch_when(stream, fake_gpu::after(length),
                        [=] { std::atomic_ref(*counter).store(value); },
                        {{counter, sizeof(*counter)}});
}

}  // namespace streamlap::kernels

namespace streamlap::bench {
namespace {

using ::testing::HasSubstr;
using ::testing::Pair;

struct Outcomes {
  std::map<std::string, Figures> rows;
  std::map<std::string, std::string> skips;
};

Outcomes run_family(void (*add)(Suite&), const std::string& part, const fake_gpu::Machine& machine,
                    const std::vector<std::size_t>& sizes = {}) {
  fake_gpu::reset(machine);
  Workbench bench({.sizes = sizes, .trace = false});
  Suite suite(bench);
  add(suite);
  Outcomes outcomes;
  for (const Case& benchmark : suite.cases()) {
    const std::string name = benchmark.id.name();
    if (name.find(part) == std::string::npos) continue;
    try {
      const auto measurement = benchmark.set_up();
      measurement->prepare(true);
      outcomes.rows[name] = measurement->conclude(measurement->iterate());
    } catch (const Unsupported& reason) {
      outcomes.skips[name] = reason.what();
    }
  }
  EXPECT_THAT(fake_gpu::violations(), ::testing::IsEmpty());
  return outcomes;
}

TEST(TimingFamily, AllowsForACoarseClock) {
  const auto [rows, skips] =
      run_family(add_timing, "/events/", {.clock_tick = std::chrono::microseconds(8)});
  EXPECT_THAT(skips.at("timing/kernel/events/length_us:10"), HasSubstr("ticks every 8"));
  EXPECT_EQ(skips.size(), 2U);
  // 125 ticks, less half of the first.
  EXPECT_THAT(rows.at("timing/kernel/events/length_us:1000").label, HasSubstr("for 996"));
}

TEST(Probes, AllRunOnAnOldDriverUnderWsl2) {
  const fake_gpu::Machine machine{
      .order = fake_gpu::Order::eager, .driver_version = 12040, .wsl2 = true};
  for (const auto add : {add_timing_mistakes, add_sync, add_concurrency, add_hazards}) {
    const auto [rows, skips] = run_family(add, "", machine);
    EXPECT_GE(rows.size(), 10U);
    EXPECT_THAT(skips, ::testing::IsEmpty());
  }
}

TEST(SyncFamily, TakesTheOtherThreadsToEachCoreInTurnAndReleasesThem) {
  fake_gpu::reset({.order = fake_gpu::Order::eager});
  std::jthread drivers;
  std::promise<void> over;  // its end lets the thread go
  drivers = std::jthread([wait = over.get_future()] { wait.wait(); });
  const auto drivers_cores = [&] {
    cpu_set_t mask{};
    pthread_getaffinity_np(drivers.native_handle(), sizeof(mask), &mask);
    Cores cores = allowed_cores();
    std::erase_if(cores, [&](int core) { return !CPU_ISSET(core, &mask); });
    return cores;
  };
  const Cores all = allowed_cores();
  Workbench bench({.trace = false});
  Suite suite(bench);
  add_sync(suite);

  auto measurement = suite.cases().front().set_up();
  std::set<Cores> visited;
  for (std::size_t wait = 0; wait < 50 * all.size(); ++wait) {
    measurement->iterate();
    visited.insert(drivers_cores());
  }
  EXPECT_THAT(visited, ::testing::Each(::testing::SizeIs(1)));
  EXPECT_EQ(visited.size(), all.size());
  EXPECT_EQ(allowed_cores(), all);
  measurement.reset();
  EXPECT_EQ(drivers_cores(), all);
}

TEST(Probes, SkipWhatAFullCardCannotHold) {
  for (const auto& [add, part] : {std::pair(&add_timing_mistakes, ""), std::pair(&add_hazards, ""),
                                  std::pair(&add_concurrency, "copy")}) {
    const auto [rows, skips] = run_family(add, part, {.device_memory = mebi});
    EXPECT_EQ(rows.size(), 0U);
    EXPECT_THAT(skips, ::testing::AllOf(::testing::Not(::testing::IsEmpty()),
                                        ::testing::Each(Pair(::testing::_, HasSubstr("memory")))));
  }
}

TEST(ConcurrencyFamily, SkipsASecondCardThatIsMissingOrTooOld) {
  const auto reason_on = [](const fake_gpu::Machine& machine) {
    return run_family(add_concurrency, "two_devices", machine)
        .skips.at("concurrency/two_devices/asynchronous");
  };
  EXPECT_THAT(reason_on({.devices = 1}), HasSubstr("needs two GPUs"));
  EXPECT_THAT(reason_on({.old_second_card = true}), HasSubstr("no code for the second GPU"));
}

TEST(HazardFamily, SkipsAsynchronousAllocationWithoutMemoryPools) {
  const auto [rows, skips] = run_family(add_hazards, "async/blocking", {.memory_pools = false});
  EXPECT_THAT(skips.at("hazard/malloc_async/blocking"), HasSubstr("no cudaMallocAsync"));
}

TEST(LinkFamily, VerifiesEachDirectionAndMemoryBesideItsBound) {
  const auto [rows, skips] = run_family(add_link, "", {}, {5, 3'000'001});
  EXPECT_EQ(rows.size(), 16U);
  for (const auto& [name, figures] : rows) {
    EXPECT_EQ(figures.verified, 1) << name;
    EXPECT_GT(figures.bound_us, 0) << name;
  }
}

TEST(LinkFamily, VerifiesEachFillAtAnySize) {
  const auto [rows, skips] = run_family(add_fills, "link", {}, {5, 5000, 1'100'001});
  EXPECT_EQ(rows.size(), 30U);
  for (const auto& [name, figures] : rows) {
    EXPECT_EQ(figures.verified, 1) << name;
    EXPECT_GT(figures.efficiency, 0) << name;
  }
}

TEST(FramesFamily, VerifiesEachLoopFromEachKindOfMemory) {
  const auto [rows, skips] = run_family(add_frames, "", {}, {1001});
  EXPECT_EQ(rows.size(), 5U);
  for (const char* name : {"pipeline/pinned", "by_hand/pinned", "pipeline/pageable",
                           "by_hand/pageable", "all_cores/pageable"}) {
    const Figures& figures = rows.at("frames/tone_map/" + std::string(name) + "/size:1001");
    EXPECT_EQ(figures.verified, 1);
    EXPECT_GT(figures.bound_us, 0);
  }
}

TEST(FramesFamily, SharesAnOddFrameAmongThreads) {
  const auto [rows, skips] = run_family(add_frames, "all_cores", {}, {16'397});
  EXPECT_THAT(rows.at("frames/tone_map/all_cores/pageable/size:16397").label,
              ::testing::StartsWith(usable_cores() > 1 ? "2 threads" : "1 thread"));
}

TEST(ContendedFamily, SetsVerifiedStagingBesidePlainCopiesUnderEachCondition) {
  // Not `matrix_products`: on a machine with a GPU, the real cuBLAS would get the fake's memory.
  for (const std::string condition : {"alone", "after_idle", "two_cores", "busy_cores",
                                      "kernel_bound", "processes_2", "full_gpu"}) {
    if (condition == "two_cores" && allowed_cores().size() < 2) continue;
    SCOPED_TRACE(condition);
    const auto [rows, skips] =
        run_family(add_contended, condition, {.order = fake_gpu::Order::eager}, {300'001});
    const Figures& plain = rows.at("contended/" + condition + "/pageable/size:300001");
    const Figures& staged = rows.at("contended/" + condition + "/staged/size:300001");
    EXPECT_EQ(plain.verified, 1);
    EXPECT_EQ(staged.verified, 1);
    EXPECT_EQ(plain.speedup, std::nullopt);
    EXPECT_GT(staged.speedup, 0);
    EXPECT_EQ(staged.compute_speed > 0, condition == "full_gpu");
  }
}

TEST(ContendedFamily, SkipsWhatTheCardCannotHold) {
  const auto [rows, skips] = run_family(add_contended, "", {.device_memory = mebi}, {2 * mebi});
  EXPECT_EQ(rows.size(), 0U);
  EXPECT_EQ(skips.size(), 20U);
}

TEST(FramesFamily, NoticesALastFrameWithTheGainOfTheOneBefore) {
  kernels::highest_gain = 2.48F;
  for (const char* name : {"pipeline/pinned", "by_hand/pageable", "all_cores"}) {
    EXPECT_THAT([&] { run_family(add_frames, name, {}, {100}); },
                ::testing::ThrowsMessage<WrongResult>(HasSubstr("frame 199")));
  }
  kernels::highest_gain.reset();
}

TEST(FramesFamily, SkipsASeriesThatIsTooLarge) {
  EXPECT_EQ(run_family(add_frames, "", {}, {64 * mebi}).skips.size(), 5U);
}

TEST(LinkFamily, SkipsWhatTheCardCannotHold) {
  const auto [rows, skips] =
      run_family(add_link, "h2d/pinned", {.device_memory = mebi}, {64, mebi});
  EXPECT_EQ(rows.size(), 1U);
  EXPECT_THAT(skips.at("link/h2d/pinned/size:1048576"), HasSubstr("of device memory"));
}

}  // namespace
}  // namespace streamlap::bench
