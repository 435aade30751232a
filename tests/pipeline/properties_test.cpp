// Seeded programs on the fake GPU, and what only it can show of contexts and memory.
#include <random>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/staging/pool.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"
#include "tests/gpu/backend.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using Programs = GpuTest;

// Frames and runs between four arrays, beside the same on plain vectors. A gain of 0 fails.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {
    for (int array = 0; array < 4; ++array) {
      const auto where =
          std::array{Where::pinned, Where::pageable, Where::device, Where::managed}.at(random_() %
                                                                                       4);
      wanted_.emplace_back(seed % 3 == 0 ? Values(length_, seed % 2) : noise(length_, random_()));
      arrays_.emplace_back(where, wanted_.back().value());
    }
  }

  void step() {
    const std::size_t from = random_() % arrays_.size();
    const std::size_t to = random_() % arrays_.size();
    cudaStream_t stream = random_() % 2 == 0 ? nullptr : own_.get();
    if (random_() % 3 == 0) produce(from, stream);
    const Value gain = random_() % 12;
    const auto in = arrays_[from].input();
    const Frame frame = stream == nullptr
                            ? pipeline_.submit(in, arrays_[to].span(), gain)
                            : pipeline_.submit(After{stream}, in, arrays_[to].span(), gain);
    wanted_[to] = wanted_[from] && gain != 0 ? std::optional(blended(wanted_[from].value(), gain))
                                             : std::nullopt;
    frames_.emplace_back(frame, wanted_[to].has_value());
  }

  void verify() {
    for (const auto& [frame, succeeds] : std::exchange(frames_, {})) {
      if (succeeds) {
        EXPECT_NO_THROW(frame.wait());
      } else {
        EXPECT_THROW(frame.wait(), std::runtime_error);
      }
    }
    for (std::size_t array = 0; array < arrays_.size(); ++array) {
      if (!wanted_[array]) wanted_[array] = arrays_[array].read();
      EXPECT_TRUE(arrays_[array].read() == wanted_[array]) << "array " << array;
    }
  }

 private:
  // A host function can write any memory, as a kernel can on a machine with coherent memory.
  void produce(std::size_t array, cudaStream_t stream) {
    verify();
    const Values fresh = noise(length_, random_());
    fake_gpu::launch(stream,
                     [fresh, to = arrays_[array].span()] { std::ranges::copy(fresh, to.begin()); });
    wanted_[array] = fresh;
  }

  std::mt19937 random_;
  std::size_t length_ = 1 + (random_() % (random_() % 2 == 0 ? 300 : 40'000));
  Stream own_{"producer"};
  std::vector<Placed> arrays_;
  std::vector<std::optional<Values>> wanted_;  // empty after a failure
  std::vector<std::pair<Frame, bool>> frames_;
  Scaler pipeline_ = scaler(length_,
                            [](Launch at, auto in, auto out, Value gain) {
                              if (gain == 0) throw std::runtime_error("planted");
                              scale(at, in, out, gain);
                            },
                            {.frames_in_flight = 1 + (random_() % 4), .pinned_memory = mebi});
};

TEST_F(Programs, GiveWhatPlainVectorsGiveInAnyOrder) {
  for (unsigned seed = 0; seed < 120 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    fake_gpu::reset({.order = static_cast<fake_gpu::Order>(seed / 3 % 3), .seed = seed});
    {
      RandomProgram program(seed);
      for (int step = 0; step < 14; ++step) program.step();
      program.verify();
    }
    EXPECT_EQ(faults_of_test(), "");
  }
}

TEST_F(Programs, KeepTheirOwnContextAndItsDefaultStream) {
  constexpr std::size_t length = 50'000;
  for (const bool first_used_elsewhere : {false, true}) {
    fake_gpu::reset({.seed = 3});
    const Placed in(Where::pinned, noise(length));
    const Placed device(Where::device, length);
    Values out(length);
    Scaler pipeline = scaler(length, scale, {});
    if (first_used_elsewhere) pipeline.run(in.input(), out, Value{1});
    fake_gpu::enter_new_context();
    Context own = current_context();
    for (unsigned seed = 0; seed < 6; ++seed) {
      const Values fresh = noise(length, seed);
      fake_gpu::launch(nullptr, [&] { std::ranges::copy(fresh, in.span().begin()); });
      pipeline.run(in.input(), out, Value{2});
      EXPECT_TRUE(out == blended(fresh, 2));
      upload(device.span(), out);
      download_async(out, device.span()).wait();
      EXPECT_EQ(current_context(), own);
    }
  }
}

TEST_F(Programs, SpreadChunksOverTheirDevices) {
  constexpr std::size_t length = 300'000;
  for (const Where where : {Where::pinned, Where::pageable}) {
    std::array<std::size_t, 2> items{};
    Scaler pipeline = scaler(length,
                             [&](Launch at, auto in, auto out, Value gain) {
                               items.at(current_device()) += at.count;
                               scale(at, in, out, gain);
                             },
                             {.devices = {1, 0}});
    const Placed in(where, noise(length));
    const Placed out(where, length);
    for (Value gain = 1; gain < 30; ++gain) {
      gain % 2 == 0 ? pipeline.run(in.input(), out.span(), gain)
                    : pipeline.submit(in.input(), out.span(), gain).wait();
      ASSERT_TRUE(out.read() == blended(in.read(), gain)) << describe(pipeline.report());
    }
    EXPECT_GT(std::ranges::min(items), 5 * length);
    EXPECT_EQ(current_device(), 0);
  }
}

TEST_F(Programs, PlanAgainWhenDeviceMemoryHasBecomeScarce) {
  constexpr std::size_t length = 500'000;
  fake_gpu::reset({.device_memory = 64 * mebi});
  Scaler pipeline = scaler(length, scale, {});
  const Values in = noise(length);
  Values out(length);
  pipeline.run(std::span(in).first(1000), std::span(out).first(1000), Value{2});
  const DeviceBuffer<std::byte> others(free_device_bytes() - (300 * kibi));
  pipeline.run(in, out, Value{3});
  EXPECT_TRUE(out == blended(in, 3));
}

TEST_F(Programs, OnCoherentMemoryStillGetAlignedArrays) {
  fake_gpu::reset({.coherent_pageable_memory = true});
  const Values in = noise(20'001);
  Values out(20'000);
  Scaler pipeline =
      scaler(out.size(),
             [](Launch at, auto x, auto y, Value gain) {
               EXPECT_EQ(reinterpret_cast<std::uintptr_t>(x.data()) % launch_alignment, 0U);
               scale(at, x, y, gain);
             },
             {.plan = PlanSpec{Schedule::zero_copy, Memory::mapped}});
  pipeline.run(std::span(in).subspan(1), out, Value{3});
  EXPECT_EQ(out.back(), 3 * in.back());
}

TEST_F(Programs, MayGiveAllFramesOneWorkspace) {
  constexpr std::size_t length = 20'000;
  const Values in = noise(length);
  const std::array plans{PlanSpec{Schedule::zero_copy, Memory::staged, 1, 1},
                         PlanSpec{Schedule::zero_copy, Memory::staged, 1, 3},
                         PlanSpec{Schedule::pieces, Memory::staged, 3, 2},
                         PlanSpec{Schedule::engines, Memory::staged, 3, 2}};
  for (unsigned seed = 0; seed < 2 * plans.size(); ++seed) {
    fake_gpu::reset({.order = fake_gpu::Order::eager, .seed = seed});
    const Placed workspace(Where::device, length);
    Scaler pipeline = scaler(length,
                             [&](Launch at, auto x, auto y, Value gain) {
                               scale(at, x, {workspace.span().data(), at.count}, gain);
                               spin(std::chrono::microseconds(500), at.stream);
                               scale(at, {workspace.span().data(), at.count}, y, 1);
                             },
                             {.plan = plans.at(seed % plans.size())});
    std::vector<Values> outs(12, Values(length));
    for (Value gain = 1; Values& out : outs) pipeline.submit(in, out, gain++);
    pipeline.wait();
    for (Value gain = 1; const Values& out : outs) ASSERT_TRUE(out == blended(in, gain++)) << seed;
  }
}

TEST_F(Programs, ShareOneBoundedAmountOfPinnedMemory) {
  constexpr std::size_t length = 20'000;
  const Values in = noise(length);
  std::vector<Values> outs(36, Values(length));
  std::vector<Scaler> pipelines;
  for (std::size_t frame = 0; frame < outs.size(); ++frame) {
    if (frame % 3 == 0) pipelines.push_back(scaler(length, scale, {}));
    pipelines.back().submit(in, outs[frame], Value{2});
  }
  pipelines.clear();
  EXPECT_THAT(outs, ::testing::Each(blended(in, 2)));
  EXPECT_LE(fake_gpu::peak().pinned_bytes, default_pinned_memory + (default_pinned_memory / 16));
}

}  // namespace
}  // namespace streamlap::testing
