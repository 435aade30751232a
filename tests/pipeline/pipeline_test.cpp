#include <atomic>
#include <set>
#include <thread>

#include "streamlap/detail/cuda/kernels.hpp"
#include "tests/gpu/backend.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuPipeline = GpuTest;
using GpuLargePipeline = GpuTest;

constexpr std::size_t items = 6000;
const PipelineOptions brief{.time_budget = brief_tuning};

auto refused(const auto&... parts) {
  return ThrowsMessage<std::invalid_argument>(AllOf(HasSubstr(parts)...));
}

TEST_F(GpuPipeline, TakesAnyLengthAndNewParameters) {
  constexpr std::size_t most = 300'000;
  for (const Where where : writable_places) {
    Scaler pipeline = scaler(most);
    for (Value gain = 1;
         const std::size_t length : {items, items, std::size_t{1}, most, std::size_t{777}}) {
      const Placed in(where, noise(length, gain));
      const Placed out(where, length);
      pipeline.run(in.input(), out.span(), gain);
      EXPECT_EQ(out.read(), blended(in.read(), gain++));
    }
    pipeline.run(std::span<Value>(), std::span<Value>(), Value{1});
  }
}

TEST_F(GpuPipeline, EachArrayLivesWhereItLikes) {
  constexpr Halo halo{2};
  Pipeline pipeline(
      items, In<Value>("in", 1, halo), Shared<Value>("table", 11), Out<Value>("out"), brief,
      [=](Launch at, Span<const Value> in, Span<const Value> table, Span<Value> out, Value gain) {
        enqueue(Blend{as_column(in), as_column(out), gain, halo.items, at.before(halo), table,
                      at.offset},
                at.stream);
      });
  for (unsigned mix = 0; mix < 4 * 4 * 3; ++mix) {
    const Placed in(static_cast<Where>(mix % 4), noise(items, mix));
    const Placed table(static_cast<Where>(mix / 4 % 4), noise(11, mix + 1));
    const Placed out(writable_places.at(mix / 16), items);
    pipeline.run(in.input(), table.input(), out.span(), mix);
    ASSERT_EQ(out.read(), blended(in.read(), mix, halo.items, table.read())) << "mix " << mix;
    pipeline.submit(in.input(), table.input(), out.span(), mix + 1).wait();
    ASSERT_EQ(out.read(), blended(in.read(), mix + 1, halo.items, table.read())) << "mix " << mix;
  }
}

TEST_F(GpuPipeline, ALongRunGoesInWindowsThatTheLaunchCannotTell) {
  constexpr std::size_t length = 10 * items;
  constexpr std::size_t windows = 7;
  for (const Halo halo : {Halo{0}, Halo{2}}) {
    std::size_t largest = 0;
    Pipeline pipeline(
        length, In<Value>("in", 1, halo), Shared<Value>("table", 11), Out<Value>("out"),
        PipelineOptions{.time_budget = brief_tuning,
                        .window_bytes = 2 * length * sizeof(Value) / windows},
        [&](Launch at, Span<const Value> in, Span<const Value> table, Span<Value> out) {
          EXPECT_EQ(at.total, length);
          largest = std::max(largest, at.count);
          enqueue(Blend{as_column(in), as_column(out), 3, halo.items, at.before(halo), table,
                        at.offset},
                  at.stream);
        });
    const Values table = noise(11);
    for (const unsigned seed : {1, 2}) {
      const Values in = noise(length, seed);
      Values out(length);
      largest = 0;
      pipeline.run(in, table, out);
      EXPECT_EQ(out, blended(in, 3, halo.items, table));
    }
    EXPECT_LT(largest, length / (windows - 2));
  }
}

TEST_F(GpuPipeline, WorksOnDeviceArraysWhereTheyAre) {
  const Placed in(Where::device, noise(items));
  const Placed out(Where::pageable, items);
  std::set<const Value*> firsts;
  Scaler pipeline = scaler(items, [&](Launch at, Span<const Value> x, auto y, Value gain) {
    firsts.insert(x.data() - at.offset);
    scale(at, x, y, gain);
  });
  pipeline.run(in.input(), out.span(), Value{2});
  EXPECT_THAT(firsts, ElementsAre(in.input().data()));
}

TEST_F(GpuPipeline, ASmallPageableArrayLeavesPinnedOnesUnstaged) {
  Pipeline pipeline(items, In<Value>("in"), Shared<Value>("table", 5), Out<Value>("out"), brief,
                    [](Launch at, auto in, auto /*table*/, auto out) { scale(at, in, out, 1); });
  const Placed in(Where::pinned, items);
  const Placed out(Where::pinned, items);
  const Values table(5);
  pipeline.run(in.input(), table, out.span());
  EXPECT_TRUE(starts_pinned(pipeline.report().chosen.memory));
}

TEST_F(GpuPipeline, TuningLeavesArraysThatAreUpdatedInPlaceAsTheyWere) {
  for (const Where where : writable_places) {
    Pipeline update(items, InOut<Value>("values"), brief,
                    [](Launch at, Span<Value> values) { scale(at, values, values, 3); });
    const Placed values(where, noise(items));
    update.run(values.span());
    scaler(items).run(values.input(), values.span(), Value{5});
    EXPECT_EQ(values.read(), blended(noise(items), 15));
  }
}

TEST_F(GpuPipeline, LeavesTheGapsBetweenRowsAlone) {
  constexpr std::size_t rows = 200;
  constexpr std::size_t width = 30;
  constexpr std::size_t in_pitch = 33;
  constexpr std::size_t out_pitch = 32;
  const Values image = noise(rows * in_pitch);
  Values wanted(rows * out_pitch, 7);
  const Blend whole{{image.data(), rows, width, in_pitch * sizeof(Value)},
                    {wanted.data(), rows, width, out_pitch * sizeof(Value)},
                    1,
                    1};
  for (std::size_t thread = 0; thread < whole.threads(); ++thread) whole(thread);

  Pipeline blur(rows, InRows<Value>("image", width, Halo{1}), OutRows<Value>("blurred", width),
                brief, [](Launch at, Rows<const Value> in, Rows<Value> out) {
                  enqueue(Blend{in, out, 1, 1, at.before(Halo{1})}, at.stream);
                });
  for (const Where where : writable_places) {
    const Placed in(where, image);
    const Placed out(where, Values(wanted.size(), 7));
    blur.run(Rows{in.input().data(), rows, width, whole.in.pitch},
             Rows{out.span().data(), rows, width, whole.out.pitch});
    EXPECT_EQ(out.read(), wanted);
  }
  EXPECT_THAT(([&] { blur.run(whole.in, Rows{wanted.data(), rows, width - 1, whole.out.pitch}); }),
              refused("'blurred'"));
}

TEST_F(GpuPipeline, PacksWhatChunksProduceInOrder) {
  Pipeline keep(items, In<Value>("in"), Packed<Value>("kept"), brief,
                [](Launch at, auto in, auto kept, Value divisor, unsigned miscount) {
                  enqueue(KeepMultiples{in, kept, divisor, miscount}, at.stream);
                });
  for (const Where where : writable_places) {
    const Placed in(where, noise(items));
    for (const Value divisor : {100U, 1U, ~0U}) {
      const Placed kept(where, items);
      Values wanted = noise(items);
      std::erase_if(wanted, [&](Value value) { return value % divisor != 0; });
      EXPECT_THAT(keep.run(in.input(), kept.span(), divisor, 0U), ElementsAre(wanted.size()));
      EXPECT_THAT(keep.submit(in.input(), kept.span(), divisor, 0U).wait(),
                  ElementsAre(wanted.size()));
      wanted.resize(items);
      EXPECT_EQ(kept.read(), wanted);
    }
    const Placed kept(where, items);
    EXPECT_THAT([&] { keep.run(in.input(), kept.span(), 1U, 1U); },
                ThrowsMessage<std::length_error>(HasSubstr("of 'kept', and had room for")));
  }
}

TEST_F(GpuPipeline, RefusesWrongArraysByName) {
  Scaler pipeline = scaler(100);
  Values memory(300);
  const std::span all(memory);
  const auto running = [&](std::span<Value> in, std::span<Value> out) {
    return [&pipeline, in, out] { pipeline.submit(in, out, Value{1}); };
  };
  EXPECT_THAT(running(all.first(101), all.last(101)), refused("'in'", "at most 100"));
  EXPECT_THAT(running(all.first(50), all.last(49)), refused("'out'", "196"));
  EXPECT_THAT(running(all.first(50), all.subspan(1, 50)), refused("'in'", "'out'", "overlap"));

  Pipeline stencil(100, In<Value>("in", 1, Halo{1}), Out<Value>("out"), [](Launch, auto, auto) {});
  EXPECT_THAT([&] { stencil.run(all.first(50), all.first(50)); }, refused("'in'", "'out'", "halo"));
}

TEST_F(GpuPipeline, KeepsStateForEachStreamAndDestroysIt) {
  struct State {
    StreamInfo info;
    std::shared_ptr<int> token;
  };
  const auto token = std::make_shared<int>();
  for (const Where where : {Where::pinned, Where::pageable}) {
    long most_states = 0;
    const auto make = [&](const StreamInfo& info) {
      most_states = std::max(most_states, token.use_count());
      return State{info, token};
    };
    Pipeline pipeline(20 * items, In<Value>("in"), Out<Value>("out"), PerStream(make), brief,
                      [](Launch at, auto in, auto out, State& state) {
                        EXPECT_EQ(state.info.stream, at.stream);
                        EXPECT_GE(state.info.largest_chunk, at.count);
                        scale(at, in, out, 2);
                      });
    for (const std::size_t length : {items, 20 * items, std::size_t{3}}) {
      const Placed in(where, noise(length));
      const Placed out(where, length);
      pipeline.run(in.input(), out.span());
      EXPECT_EQ(out.read(), blended(in.read(), 2));
    }
    EXPECT_GT(token.use_count(), 1);
    EXPECT_LE(most_states, 3);
  }
  EXPECT_EQ(token.use_count(), 1);
}

TEST_F(GpuPipeline, RunLaunchesOnTheCallingThreadAlone) {
  constexpr std::size_t length = 500'000;
  std::set<std::thread::id> launchers;
  Scaler pipeline = scaler(length, [&](Launch at, auto in, auto out, Value gain) {
    launchers.insert(std::this_thread::get_id());
    scale(at, in, out, gain);
  });
  const Values in(length);
  Values out(length);
  pipeline.run(in, out, Value{1});
  EXPECT_THAT(launchers, ElementsAre(std::this_thread::get_id()));
}

TEST_F(GpuPipeline, BoundsTheFramesInFlightAndNeverLaunchesTwoAtOnce) {
  for (const Where where : writable_places) {
    std::atomic<int> launching = 0;
    Scaler pipeline = scaler(items, [&](Launch at, auto in, auto out, Value gain) {
      EXPECT_EQ(++launching, 1);
      scale(at, in, out, gain);
      --launching;
    });
    const Placed in(where, noise(items));
    std::vector<Placed> outs;
    std::vector<Frame> frames;
    for (Value gain = 0; gain < 20; ++gain) {
      frames.push_back(pipeline.submit(in.input(), outs.emplace_back(where, items).span(), gain));
      if (gain < brief.frames_in_flight) continue;
      EXPECT_TRUE(frames[gain - brief.frames_in_flight].done());
    }
    pipeline.wait();
    for (Value gain = 0; gain < 20; ++gain) EXPECT_EQ(outs[gain].read(), blended(in.read(), gain));
  }
}

TEST_F(GpuPipeline, AFrameWaitsForThoseWhoseArraysItUses) {
  for (unsigned mix = 0; mix < 9; ++mix) {
    const std::array arrays{Placed(writable_places.at(mix % 3), noise(items)),
                            Placed(writable_places.at(mix / 3), items)};
    {
      Scaler pipeline = scaler(items);
      for (std::size_t frame = 0; frame < 6; ++frame) {
        pipeline.submit(arrays.at(frame % 2).input(), arrays.at(1 - (frame % 2)).span(), Value{3});
      }
    }
    EXPECT_EQ(arrays[0].read(), blended(noise(items), 729)) << "mix " << mix;
  }
}

TEST_F(GpuPipeline, FitsBetweenTheWorkOfTheCallersStream) {
  const Stream own("caller");
  const Placed source(Where::device, noise(items));
  const Placed last(Where::pinned, items);
  const auto copy = [&](const Placed& to, const Placed& from) {
    copy_async(to.span().data(), from.span().data(), items * sizeof(Value), cudaMemcpyDefault,
               own.get());
  };
  Scaler pipeline = scaler(items);
  for (Value gain = 0; gain < 12; ++gain) {
    const Placed in(gain % 2 == 0 ? Where::device : Where::pinned, items);
    const Placed out(writable_places.at(gain % 3), items);
    spin(2ms, own.get());
    copy(in, source);
    pipeline.submit(After{own.get()}, in.input(), out.span(), gain + 1).precede(own.get());
    copy(last, out);
    own.synchronize();
    EXPECT_EQ(last.read(), blended(noise(items), gain + 1)) << gain;
    pipeline.wait();
  }
}

TEST_F(GpuPipeline, AnErrorReachesItsOwnFrame) {
  for (const Where where : writable_places) {
    Scaler pipeline = scaler(items, [](Launch at, auto in, auto out, Value gain) {
      if (gain == 2) throw std::runtime_error("planted");
      gain == 4 ? enqueue_too_large_a_block(at.stream) : scale(at, in, out, gain);
    });
    const Placed in(where, noise(items));
    std::vector<Placed> outs;
    std::vector<Frame> frames;
    for (Value gain = 0; gain < 6; ++gain) {
      frames.push_back(pipeline.submit(in.input(), outs.emplace_back(where, items).span(), gain));
    }
    EXPECT_THAT([&] { frames[2].wait(); }, ThrowsMessage<std::runtime_error>("planted"));
    for (const Value gain : {0, 1, 3, 5}) {
      frames[gain].wait();
      EXPECT_EQ(outs[gain].read(), blended(in.read(), gain));
    }
    EXPECT_THROW(pipeline.wait(), CudaError) << "nobody has asked for frame 4";
    EXPECT_NO_THROW(pipeline.wait());
  }
}

TEST_F(GpuLargePipeline, TenThousandFramesLeakNothing) {
  const auto parameter = std::make_shared<int>();
  for (const Where where : {Where::pinned, Where::pageable}) {
    Pipeline pipeline(
        64, In<Value>("in"), Out<Value>("out"), PipelineOptions{.time_budget = {}},
        [](Launch at, auto in, auto out, Value gain, const auto&) { scale(at, in, out, gain); });
    const Placed in(where, noise(64));
    const std::array outs{Placed(where, 64), Placed(where, 64)};
    std::size_t held = 0;
    for (Value frame = 0; frame < 10'000; ++frame) {
      const std::size_t length = 64 - (frame / 10 % 7);
      pipeline.submit(in.input().first(length), outs.at(frame % 2).span().first(length), frame,
                      parameter);
      if (frame != 100) continue;
      pipeline.wait();
      held = resources_held();
    }
    pipeline.wait();
    EXPECT_EQ(resources_held(), held);
    EXPECT_EQ(parameter.use_count(), 1);
    EXPECT_EQ(outs[1].read()[0], in.read()[0] * 9999);
  }
}

}  // namespace
}  // namespace streamlap::testing
