// Launches with planted habits, through a pipeline that would take four chunks.
#include <cmath>
#include <numeric>
#include <set>

#include "tests/fake_gpu/fake_gpu.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using OutputChecks = GpuTest;

using Floats = std::vector<float>;
using Habit = std::function<float(const Launch&, Span<const float>, std::size_t)>;

constexpr std::size_t checked_length = 200'000;

auto pipeline_with(const Habit& habit) {
  return Pipeline(checked_length, In<float>("x"), Out<float>("y"),
                  PipelineOptions{.plan = PlanSpec{Schedule::engines, Memory::staged, 3, 4}},
                  [habit](Launch at, Span<const float> x, Span<float> y) {
                    fake_gpu::launch(at.stream, [=] {
                      for (std::size_t i = 0; i < at.count; ++i) y[i] = habit(at, x, i);
                    });
                  });
}

Floats varied_floats() {
  Floats values(checked_length);
  std::ranges::transform(noise(checked_length), values.begin(),
                         [](Value value) { return 1 + (static_cast<float>(value % 9973) / 9973); });
  return values;
}

// Whether it is run in chunks. If it is not, its results have to be those of one launch.
bool is_divided(const Habit& habit, const Floats& x = varied_floats()) {
  auto pipeline = pipeline_with(habit);
  Floats y(x.size());
  pipeline.run(x, y);
  if (pipeline.report().chosen.chunks > 1) return true;
  const Launch whole{.count = x.size(), .total = x.size()};
  for (std::size_t i = 0; i < x.size(); i += 97)
    EXPECT_EQ(y[i], habit(whole, {x.data(), x.size()}, i));
  return false;
}

TEST_F(OutputChecks, DivideWhatOnlyRoundsByItsLength) {
  EXPECT_TRUE(is_divided([](const Launch&, auto x, std::size_t i) { return 2 * x[i]; }));
  EXPECT_TRUE(is_divided([](const Launch& at, auto x, std::size_t i) {
    return x[i] * (1 + (static_cast<float>(std::bit_width(at.count) % 3) * 1e-5F));
  }));
}

TEST_F(OutputChecks, TellASmallDependenceFromRounding) {
  EXPECT_FALSE(
      is_divided([](const Launch&, auto x, std::size_t i) { return x[i] - (1e-3F * x[0]); }));
  EXPECT_FALSE(is_divided(
      [](const Launch&, auto x, std::size_t i) { return x[i] + (1e-7F * static_cast<float>(i)); }));
}

TEST_F(OutputChecks, FindAMissingHalo) {
  EXPECT_FALSE(is_divided(
      [](const Launch&, auto x, std::size_t i) { return x[i] + (i > 0 ? x[i - 1] : 0); }));
}

TEST_F(OutputChecks, LookPastABlankStart) {
  Floats x = varied_floats();
  std::fill_n(x.begin(), 2 * checked_length / 3, 0.0F);
  EXPECT_FALSE(is_divided(
      [](const Launch&, auto in, std::size_t i) { return in[i] * static_cast<float>(i); }, x));
  EXPECT_TRUE(is_divided([](const Launch&, auto in, std::size_t i) { return in[i] + 1; }, x));
}

TEST_F(OutputChecks, AllowAWarmUpThatChangesTheLastBits) {
  int calls = 0;
  EXPECT_TRUE(is_divided([&](const Launch&, auto x, std::size_t i) {
    calls += i == 0 ? 1 : 0;
    return x[i] * (calls <= 2 ? 1.001F : 1);
  }));
}

TEST_F(OutputChecks, GoOnAfterALaunchHasPassed) {
  bool has_changed = false;
  auto pipeline = pipeline_with(
      [&](const Launch&, auto x, std::size_t i) { return has_changed ? x[i] - x[0] : x[i]; });
  const Floats x = varied_floats();
  Floats y(x.size());
  for (int run = 0; run < 5; ++run) pipeline.run(x, y);
  has_changed = true;
  for (int run = 0; run < 8; ++run) pipeline.run(x, y);
  EXPECT_TRUE(pipeline.report().trials.front().wrong);
  EXPECT_EQ(y.back(), x.back() - x.front());
}

TEST_F(OutputChecks, GoOnForFramesThatAreEachWaitedFor) {
  bool has_changed = false;
  auto pipeline = pipeline_with(
      [&](const Launch&, auto x, std::size_t i) { return has_changed ? x[i] - x[0] : x[i]; });
  const Floats x = varied_floats();
  Floats y(x.size());
  for (int frame = 0; frame < 13; ++frame) {
    has_changed = frame >= 5;
    pipeline.submit(x, y);
    pipeline.wait();
  }
  EXPECT_EQ(y.back(), x.back() - x.front());
}

TEST_F(OutputChecks, FindWhatOnlyALongChunkDoesWrongly) {
  const Floats x = varied_floats();
  Floats y(x.size());
  auto pipeline = pipeline_with([](const Launch& at, auto in, std::size_t i) {
    return at.count > 20'000 && at.count < at.total ? 0 : in[i];
  });
  pipeline.run(x, y);
  EXPECT_TRUE(y == x);
}

TEST_F(OutputChecks, GiveALaunchNothingButTheCallersInput) {
  for (const Where where : writable_places) {
    const Values input = noise(checked_length / 10);
    Pipeline pipeline(input.size(), InOut<Value>("ids"), [&](Launch at, Span<Value> ids) {
      fake_gpu::launch(at.stream, [=, &input] {
        EXPECT_TRUE(std::ranges::equal(ids, std::span(input).subspan(at.offset, at.count)));
        for (Value& id : ids) id = ~id;
      });
    });
    for (int run = 0; run < 20; ++run) pipeline.run(Placed(where, input).span());
  }
}

TEST_F(OutputChecks, OfLargeSamplesAreNotRepeatedInTheNextRun) {
  constexpr std::size_t width = 100'000;
  std::size_t launched = 0;
  Pipeline pipeline(8, In<Value>("in", width), Out<Value>("out", width),
                    PipelineOptions{.time_budget = {}}, [&](Launch at, auto in, auto out) {
                      launched += at.count;
                      scale(at, in, out, 2);
                    });
  const Values in = noise(8 * width);
  Values out(in.size());
  pipeline.run(in, out);
  EXPECT_GT(std::exchange(launched, 0), 8U);
  pipeline.run(in, out);
  EXPECT_EQ(launched, 8U);
}

TEST_F(OutputChecks, LetTheCallersOwnPlanBeSlowOnMappedMemory) {
  const auto slow_when_mapped = [](Launch at, auto in, auto out, Value gain) {
    if (at.mapped)
      fake_gpu::launch_when(at.stream, fake_gpu::after(std::chrono::milliseconds(20)), [] {});
    scale(at, in, out, gain);
  };
  const Values in = noise(1000);
  Values out(1000);
  scaler(1000, slow_when_mapped, {.plan = PlanSpec{Schedule::zero_copy, Memory::staged}})
      .run(in, out, Value{2});
  EXPECT_EQ(out, blended(in, 2));
}

TEST_F(OutputChecks, RefuseALaunchThatReadsItsOutput) {
  Scaler pipeline = scaler(1000, [](Launch at, auto in, auto out, Value) {
    enqueue(Blend{.in = as_column(in), .out = as_column(out), .accumulates = true}, at.stream);
  });
  const Values in = noise(1000);
  Values out(1000);
  EXPECT_THAT(
      [&] { pipeline.run(in, out, Value{}); },
      ThrowsMessage<std::invalid_argument>(HasSubstr("reads an output before it writes it")));
}

}  // namespace
}  // namespace streamlap::testing
