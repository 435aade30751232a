// What a program may count on with default options, on a GPU and on the fake one.
#include <numeric>

#include "streamlap/detail/cuda/kernels.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuDefaults = GpuTest;

constexpr std::size_t usual_length = 400'000;

// On the default stream, and late.
void produce(const Placed& array, const Placed& source) {
  spin(std::chrono::milliseconds(3), nullptr);
  copy_async(array.span().data(), source.span().data(), array.span().size_bytes(),
             cudaMemcpyDefault, nullptr);
}

TEST_F(GpuDefaults, EveryRunFollowsTheDefaultStreamWhereverItsInputIs) {
  for (const Where where : {Where::pinned, Where::device, Where::managed}) {
    Scaler pipeline = scaler(usual_length, scale, {});
    FunctionWorkload workload = pipeline.workload(usual_length, Value{3});
    Executor executor(workload,
                      make_plan(workload.shape(), {Schedule::engines, Memory::pinned, 3, 4}));
    const Placed in(where, usual_length);
    const Placed out(Where::pinned, usual_length);
    for (unsigned seed = 0; seed < 9; ++seed) {
      const Placed source(Where::device, noise(usual_length, seed));
      produce(in, source);
      if (seed % 3 == 0) pipeline.run(in.input(), out.span(), Value{3});
      if (seed % 3 == 1) pipeline.submit(in.input(), out.span(), Value{3}).wait();
      if (seed % 3 == 2) executor.run({in.span(), out.span()});
      ASSERT_TRUE(out.read() == blended(noise(usual_length, seed), 3)) << seed;
    }
  }
}

TEST_F(GpuDefaults, EveryRunSeesWhatTheDefaultStreamWroteBehindAParameter) {
  Pipeline pipeline(
      usual_length, In<Value>("in"), Out<Value>("out"),
      [](Launch at, Span<const Value> in, Span<Value> out, const Value* addend) {
        enqueue(Blend{.in = as_column(in), .out = as_column(out), .table = {addend, 1}}, at.stream);
      });
  const Values in = noise(usual_length);
  Values out(usual_length);
  const Placed addend(Where::device, 1);
  for (Value round = 1; round < 12; ++round) {
    const Placed source(Where::device, Values{round});
    produce(addend, source);
    pipeline.run(in, out, addend.span().data());
    ASSERT_TRUE(out == blended(in, 1, 0, {round})) << round;
  }
  EXPECT_FALSE(pipeline.report().trials.empty()) << "a pointer to const leaves it free to divide";
}

TEST_F(GpuDefaults, WhatAParameterLetsTheLaunchWriteChangesOnce) {
  Pipeline pipeline(usual_length, In<Value>("in"), Out<Value>("out"),
                    [](Launch at, Span<const Value> in, Span<Value> out, Value* total) {
                      enqueue(Blend{.in = as_column(in), .out = as_column(out), .total = total},
                              at.stream);
                    });
  const Values in = noise(usual_length);
  Values out(usual_length);
  const Placed total(Where::device, 1);
  for (int run = 0; run < 3; ++run) pipeline.run(in, out, total.span().data());
  EXPECT_EQ(total.read().front(), 3 * std::accumulate(in.begin(), in.end(), Value{0}));
}

TEST_F(GpuDefaults, AnArrayInPlaceChangesOnceInEachRunWhileTuningGoesOn) {
  for (const Where where : {Where::pinned, Where::pageable, Where::device, Where::managed}) {
    Pipeline update(usual_length, InOut<Value>("values"),
                    [](Launch at, Span<Value> values) { scale(at, values, values, 3); });
    const Placed values(where, noise(usual_length));
    Value gain = 1;
    for (int run = 0; run < 12; ++run, gain *= 3) update.run(values.span());
    EXPECT_TRUE(values.read() == blended(noise(usual_length), gain));
  }
}

TEST_F(GpuDefaults, ALaunchGetsAlignedArraysThatDoNotAlias) {
  for (const Where where : {Where::pinned, Where::pageable, Where::device, Where::managed}) {
    Scaler pipeline =
        scaler(usual_length,
               [](Launch at, auto in, auto out, Value gain) {
                 EXPECT_NE(in.data(), out.data());
                 for (const void* first : std::array<const void*, 2>{in.data(), out.data()})
                   EXPECT_EQ(reinterpret_cast<std::uintptr_t>(first) % launch_alignment, 0U);
                 scale(at, in, out, gain);
               },
               {});
    for (std::size_t skew = 0; skew < 5; ++skew) {
      const Placed values(where, noise(usual_length));
      const Placed other(where, usual_length);
      pipeline.run(values.input().subspan(skew), other.span().first(usual_length - skew), Value{5});
      pipeline.run(values.input().subspan(skew), values.span().subspan(skew), Value{5});
      EXPECT_TRUE(std::ranges::equal(values.read() | std::views::drop(skew),
                                     other.read() | std::views::take(usual_length - skew)));
      EXPECT_EQ(values.read().back(), 5 * noise(usual_length).back());
    }
  }
}

TEST_F(GpuDefaults, AWarmUpOnConstantsProvesNothing) {
  const Placed table(Where::device, noise(7));
  // It forgets `at.offset`, which does not show as long as the gain is all there is.
  Pipeline pipeline(usual_length, In<Value>("in"), Out<Value>("out"),
                    [](Launch at, Span<const Value> in, Span<Value> out, Span<const Value> added) {
                      enqueue(Blend{.in = as_column(in), .out = as_column(out), .table = added},
                              at.stream);
                    });
  Values out(usual_length);
  const Values zeros(usual_length);
  for (int run = 0; run < 20; ++run) pipeline.run(zeros, out, Span<const Value>());
  const Values in = noise(usual_length);
  pipeline.run(in, out, Span<const Value>(table.input().data(), 7));
  EXPECT_TRUE(out == blended(in, 1, 0, noise(7)));
}

TEST_F(GpuDefaults, AnUnwrittenOutputIsRefusedByName) {
  Pipeline pipeline(usual_length, InRows<Value>("x", 4), OutRows<Value>("y", 4),
                    [](Launch at, Rows<const Value> in, Rows<Value> out) {
                      --out.width;
                      enqueue(Blend{in, out}, at.stream);
                    });
  for (const Values& in : {noise(4000), Values(4000, 5)}) {
    Values out(in.size(), 7);
    EXPECT_THAT(
        ([&] { pipeline.run(Rows{in.data(), 1000, 4, 16}, Rows{out.data(), 1000, 4, 16}); }),
        ThrowsMessage<std::invalid_argument>(HasSubstr("leaves 'y' unwritten")));
    EXPECT_EQ(out, Values(in.size(), 7));
  }
}

TEST_F(GpuDefaults, AFrameThatReadsAFailedFramesOutputFails) {
  Scaler pipeline = scaler(usual_length,
                           [](Launch at, auto in, auto out, Value gain) {
                             if (gain == 0) throw std::runtime_error("planted");
                             scale(at, in, out, gain);
                           },
                           {});
  const Values a = noise(usual_length);
  std::array<Values, 4> later;
  later.fill(Values(usual_length));
  auto& [b, c, d, unrelated] = later;
  const std::array failing{pipeline.submit(a, b, Value{0}), pipeline.submit(b, c, Value{2}),
                           pipeline.submit(c, d, Value{2})};
  pipeline.submit(a, unrelated, Value{2}).wait();
  EXPECT_TRUE(unrelated == blended(a, 2));
  for (const Frame& frame : failing)
    EXPECT_THAT([&] { frame.wait(); }, ThrowsMessage<std::runtime_error>("planted"));
  pipeline.submit(a, b, Value{2});
  pipeline.run(b, c, Value{3});
  EXPECT_TRUE(c == blended(a, 6));
}

TEST_F(GpuDefaults, AnArrayMayBeRegisteredInPartOrInParts) {
  constexpr std::size_t page = 4096 / sizeof(Value);
  for (const std::vector<Piece>& parts : std::vector<std::vector<Piece>>{
           {{0, 2 * page}}, {{page, page}}, {{0, 64 * page}, {64 * page, 64 * page}}}) {
    for (const std::size_t length : {3 * page, 128 * page}) {
      const Placed memory(Where::pageable, noise(128 * page));
      std::vector<Owned<void*, cudaHostUnregister>> registered;
      for (const auto [offset, count] : parts) {
        check(cudaHostRegister(&memory.span()[offset], count * sizeof(Value), 0),
              "cudaHostRegister");
        registered.emplace_back(&memory.span()[offset]);
      }
      const auto values = memory.span().first(length);
      const Placed device(Where::device, length);
      scaler(length, scale, {}).run(values, values, Value{3});
      upload(device.span(), values);
      std::ranges::fill(values, 0);
      download(values, device.span());
      EXPECT_TRUE(std::ranges::equal(values, blended(noise(length), 3)));
    }
  }
}

}  // namespace
}  // namespace streamlap::testing
