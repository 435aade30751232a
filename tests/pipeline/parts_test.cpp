// Reductions, carried state, devices, a plan of the caller's, and windows with each.
#include <numeric>
#include <set>

#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuParts = GpuTest;

constexpr std::size_t parts_length = 50'000;

std::vector<PipelineOptions> ways_to_divide() {
  return {{},
          {.window_bytes = parts_length},
          {.device_memory = parts_length},
          {.devices = {0, 0}},
          {.plan = PlanSpec{Schedule::depth, Memory::staged, 3, 7}}};
}

void scale_and_add_up(Launch at, Span<const Value> in, Span<Value> out, Span<Value> total) {
  enqueue(Blend{.in = as_column(in), .out = as_column(out), .gain = 3, .total = total.data()},
          at.stream);
}

Value sum_of(const Values& values) {
  return std::accumulate(values.begin(), values.end(), Value{0});
}

TEST_F(GpuParts, AReductionGivesTheTotalOfAllChunks) {
  for (const PipelineOptions& options : ways_to_divide()) {
    Pipeline pipeline(parts_length, In<Value>("in"), Out<Value>("out"), Reduce<Value>("total"),
                      options,
                      [](Launch at, Span<const Value> in, Span<Value> out, Span<Value> total) {
                        fill_async(total.data(), 0, total.size_bytes(), at.stream);
                        scale_and_add_up(at, in, out, total);
                      });
    for (unsigned run = 0; run < 4; ++run) {
      const Values in = noise(parts_length - run, run);
      Values out(in.size());
      Values total{99};
      run % 2 == 0 ? pipeline.run(in, out, total) : pipeline.submit(in, out, total).wait();
      EXPECT_THAT(total, ElementsAre(3 * sum_of(in))) << describe(pipeline.report());
    }
    EXPECT_FALSE(pipeline.report().trials.front().wrong);
  }
}

// Each chunk gives its first item and its end, which only fit together in order.
TEST_F(GpuParts, AReductionGoesInTheChunksOrder) {
  struct Stretch {
    Value first;
    Value end;
  };
  struct Join {
    Stretch operator()(Stretch left, Stretch right) const {
      return left.end == right.first ? Stretch{left.first, right.end} : Stretch{};
    }
  };
  Pipeline pipeline(
      parts_length, In<Value>("places", 1, Halo{1}), Reduce<Stretch, Join>("covered"),
      PipelineOptions{.window_bytes = parts_length,
                      .plan = PlanSpec{Schedule::depth, Memory::staged, 4, 9}},
      [](Launch at, Span<const Value> places, Span<Stretch> covered) {
        const Value* own = places.data() + at.before(Halo{1});
        copy_async(&covered[0].first, own, sizeof(Value), cudaMemcpyDefault, at.stream);
        copy_async(&covered[0].end, &places.back(), sizeof(Value), cudaMemcpyDefault, at.stream);
      });
  Values places(parts_length);
  std::iota(places.begin(), places.end(), 5);
  std::array<Stretch, 1> covered{};
  pipeline.run(places, covered);
  EXPECT_EQ(covered[0].first, places.front());
  EXPECT_EQ(covered[0].end, places.back());
  EXPECT_EQ(pipeline.report().chosen.chunks, 9U);
}

TEST_F(GpuParts, AReductionIsCheckedLikeAnyOutput) {
  const Values in = noise(parts_length);
  Values out(parts_length);
  Values total(1);
  Pipeline never_cleared(parts_length, In<Value>("in"), Out<Value>("out"), Reduce<Value>("total"),
                         scale_and_add_up);
  EXPECT_THAT([&] { never_cleared.run(in, out, total); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("'total'")));

  Pipeline wrong_operation(parts_length, In<Value>("in"), Out<Value>("out"),
                           Reduce<Value, std::bit_or<>>("total"),
                           [](Launch at, Span<const Value> x, Span<Value> y, Span<Value> own) {
                             fill_async(own.data(), 0, own.size_bytes(), at.stream);
                             scale_and_add_up(at, x, y, own);
                           });
  wrong_operation.run(in, out, total);
  EXPECT_THAT(total, ElementsAre(3 * sum_of(in)));
  EXPECT_TRUE(wrong_operation.report().trials.front().wrong);

  const Placed on_device(Where::device, 1);
  EXPECT_THAT([&] { wrong_operation.run(in, out, on_device.span()); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("'total' is combined on the host")));
}

TEST_F(GpuParts, CarriedStateAdvancesOnceForEachItemAndOutlivesTheRun) {
  for (const PipelineOptions& options : ways_to_divide()) {
    for (const Where where : writable_places) {
      Pipeline pipeline(parts_length, In<Value>("in"), Out<Value>("out"), Carried<Value>("total"),
                        options, scale_and_add_up);
      const Values in = noise(parts_length);
      Values out(parts_length);
      const Placed total(where, Values{11});
      pipeline.run(in, out, total.span());
      pipeline.submit(in, out, total.span());
      pipeline.submit(in, out, total.span()).wait();
      EXPECT_THAT(total.read(), ElementsAre(11 + (9 * sum_of(in)))) << describe(pipeline.report());
    }
  }
}

TEST_F(GpuParts, PackedValuesOfAllWindowsArriveEndToEnd) {
  for (const Where where : writable_places) {
    std::size_t largest = 0;
    Pipeline keep(parts_length, In<Value>("in"), Packed<Value>("kept"),
                  PipelineOptions{.window_bytes = parts_length},
                  [&](Launch at, auto in, auto kept) {
                    largest = std::max(largest, at.count);
                    enqueue(KeepMultiples{in, kept, 3}, at.stream);
                  });
    const Values in = noise(parts_length);
    const Placed kept(where, parts_length);
    Values wanted = in;
    std::erase_if(wanted, [](Value value) { return value % 3 != 0; });
    EXPECT_THAT(keep.run(in, kept.span()), ElementsAre(wanted.size()));
    wanted.resize(parts_length);
    EXPECT_TRUE(kept.read() == wanted);
    EXPECT_LT(largest, parts_length / 4);
  }
}

TEST_F(GpuParts, OneCardNamedTwiceGetsChunksOnTwoSetsOfStreams) {
  for (const Where where : {Where::pinned, Where::pageable}) {
    std::set<cudaStream_t> streams;
    Scaler pipeline = scaler(parts_length,
                             [&](Launch at, auto in, auto out, Value gain) {
                               if (at.count > parts_length / 4) streams.insert(at.stream);
                               scale(at, in, out, gain);
                             },
                             {.time_budget = {}, .devices = {0, 0}});
    const Placed in(where, noise(parts_length));
    const Placed out(where, parts_length);
    pipeline.run(in.input(), out.span(), Value{3});
    EXPECT_TRUE(out.read() == blended(in.read(), 3));
    EXPECT_EQ(streams.size(), 2U);
    EXPECT_EQ(pipeline.report().chosen.devices, 2U);
  }
}

TEST_F(GpuParts, TheCallersPlanIsFollowedOrRefusedWithTheReason) {
  const Placed in(Where::pinned, noise(parts_length));
  const Placed out(Where::pinned, parts_length);
  Scaler chosen =
      scaler(parts_length, scale, {.plan = PlanSpec{Schedule::breadth, Memory::pinned, 4, 8}});
  for (Value gain = 1; gain < 20; ++gain) chosen.run(in.input(), out.span(), gain);
  EXPECT_TRUE(out.read() == blended(in.read(), 19));
  EXPECT_EQ(describe(chosen.report().chosen), "breadth, 4 streams, 8 chunks");

  Scaler unsuited =
      scaler(parts_length, scale,
             {.mappable = false, .plan = PlanSpec{Schedule::zero_copy, Memory::mapped}});
  EXPECT_THAT([&] { unsuited.run(in.input(), out.span(), Value{1}); },
              ThrowsMessage<Unsupported>(HasSubstr("mapped")));
  Scaler replayed =
      scaler(parts_length, scale, {.plan = PlanSpec{Schedule::graph, Memory::pinned, 3, 4}});
  EXPECT_THAT([&] { replayed.run(in.input(), out.span(), Value{1}); },
              ThrowsMessage<Unsupported>(HasSubstr("replay")));
}

}  // namespace
}  // namespace streamlap::testing
