// Strided, gathered, converted and narrowed arrays, in copies and in pipelines.
#include <cstring>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/staging/staged_work.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"
#include "tests/staging/random_views.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using GpuViews = GpuTest;

// Whole numbers that every type holds.
void put_number(std::byte* to, ValueType type, std::size_t bytes, unsigned number) {
  std::memset(to, static_cast<int>(number), bytes);
  if (type != ValueType::other)
    with_type(type, [&](auto value) { store(to, convert<decltype(value)>(number)); });
}

std::vector<std::byte> device_bytes(std::span<std::byte> device) {
  std::vector<std::byte> found(device.size());
  check(cudaMemcpy(found.data(), device.data(), found.size(), cudaMemcpyDefault), "cudaMemcpy");
  return found;
}

TEST_F(GpuViews, OfAnyKindGoUpAndComeDownAsAPlainLoopWouldHaveThem) {
  std::mt19937 random(1);
  const DeviceBuffer<std::byte> room(16 * mebi);
  for (int trial = 0; trial < 150; ++trial) {
    // Both are integers or neither, so that the way back is allowed too.
    const auto type = [&] {
      const unsigned number = trial % 3 == 1 ? 1 + (random() % 8) : 9 + (random() % 4);
      return static_cast<ValueType>(trial % 3 == 0 ? 0 : number);
    };
    const ValueType host_type = type();
    const ValueType device_type = type();
    const std::size_t plain_bytes = std::array{1, 2, 3, 4, 8, 12, 16}.at(random() % 7);
    const std::size_t size = trial % 3 == 0 ? plain_bytes : size_of(device_type);
    RandomView made(random, trial % 3 == 0 ? plain_bytes : size_of(host_type),
                    random() % (trial % 25 < 2 ? 400'000 : 3000));
    made.view.host_type = host_type;
    made.view.device_type = device_type;

    const std::vector<std::size_t> places = made.places();
    std::vector<std::byte> wanted((places.size() + 2) * size);
    for (std::size_t index = 0; index < places.size(); ++index) {
      const unsigned number = random() % 128;
      put_number(&made.memory[places[index]], host_type, made.view.value_bytes, number);
      put_number(&wanted[(index + 1) * size], device_type, size, number);
    }
    const std::span around(room.data() + (random() % 40 * (trial % 6 == 0 ? 1 : size)),
                           wanted.size());
    const std::span device = around.subspan(size, places.size() * size);
    fill_async(around.data(), 0, around.size(), nullptr);
    trial % 2 == 0 ? upload(device, made.view)
                   : static_cast<void>(upload_async(device, made.view).wait());
    ASSERT_TRUE(device_bytes(around) == wanted) << "trial " << trial;

    const std::vector<std::byte> before = made.memory;
    std::ranges::fill(made.memory, std::byte{});
    trial % 4 < 2 ? download(made.view, device)
                  : static_cast<void>(download_async(made.view, device).wait());
    ASSERT_TRUE(made.memory == before) << "trial " << trial;
  }
}

TEST_F(GpuViews, WidenPixelsAndRepeatARow) {
  const std::vector<std::uint8_t> pixels{0, 7, 255};
  const DeviceBuffer<float> device(6);
  upload(device, converted<float>(strided(pixels.data(), {{2, 0}, {3, 1}})));
  std::vector<float> found(6);
  download(found, device);
  EXPECT_THAT(found, ::testing::ElementsAre(0, 7, 255, 0, 7, 255));
}

TEST_F(GpuViews, NameThePlaceOfAnIntegerThatDoesNotFitOrAnIndexOutOfRange) {
  std::vector<std::int64_t> table(300 * 200);
  table[(150 * 300) + 7] = 70'000;
  const DeviceBuffer<std::int16_t> shorts(table.size());
  EXPECT_THAT(
      [&] {
        upload(shorts, converted<std::int16_t>(strided(table.data(), {{300, 1}, {200, 300}})));
      },
      ThrowsMessage<std::range_error>("the value 70000 at [7, 150] does not fit int16"));
  const DeviceBuffer<std::int64_t> rows(3 * 200);
  std::vector<int> indices{-300, 300, 5};
  EXPECT_THAT([&] { upload(rows, gathered(table, 200, indices)); },
              ThrowsMessage<std::out_of_range>("index 300 at [1] is out of range for 300 rows"));

  const std::vector<std::int64_t> before = table;
  fill_async(rows.data(), 1, rows.size() * sizeof(std::int64_t), nullptr);
  EXPECT_THROW(download(gathered(table, 200, indices), rows), std::out_of_range);
  indices[1] = -295;
  EXPECT_THAT([&] { download(gathered(table, 200, indices), rows); },
              ThrowsMessage<std::invalid_argument>("the indices at [1] and [2] both write row 5"));
  EXPECT_TRUE(table == before);
}

TEST_F(GpuViews, AreRefusedWhereTheResultWouldBeOpen) {
  std::vector<float> host(8);
  const DeviceBuffer<float> device(8);
  const auto refused = [](const char* text) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(text));
  };
  EXPECT_THAT([&] { upload(device, converted<int>(host)); },
              refused("would turn float32 into int32"));
  EXPECT_THAT([&] { download(strided(host.data(), {{2, 3}, {4, 1}}), device); },
              refused("share memory"));
  EXPECT_THAT([&] { upload(strided(device.data(), {{4, 2}}), std::span(host).first(4)); },
              refused("not contiguous"));
}

// Stretches in which any lanes vary, each with a few words that break its rule.
TEST_F(GpuViews, NarrowedBytesArriveExactly) {
  std::mt19937_64 random(2);
  std::vector<std::uint64_t> words((3 * mebi / sizeof(std::uint64_t)) + 77);
  for (std::size_t first = 0, stretch = 0; first < words.size(); first += 20'000, ++stretch) {
    std::uint64_t mask = 0;
    for (unsigned lane = 0; lane < 4; ++lane)
      mask |= ((stretch >> lane) & 1U) * 0xffffU << (16 * lane);
    const std::uint64_t base = random();
    for (std::size_t word = first; word < std::min(words.size(), first + 20'000); ++word) {
      words[word] =
          base ^ (random() & mask) ^ (random() % 15'000 == 0 ? 1ULL << (random() % 64) : 0);
    }
  }
  const DeviceBuffer<std::byte> room(4 * mebi);
  const Stream stream("narrowed");
  for (const std::size_t skew : {0, 8, 3}) {
    const auto bytes = std::as_bytes(std::span(words)).subspan(skew);
    const std::span device(room.data() + (5 * skew), bytes.size());
    StagedWork work({.uploads = bytes.size()}, [&] { is_idle(stream.get()); });
    work.carry(Direction::up, std::array{StagedCopy{bytes, device.data()}}, Carrier::kernel,
               stream.get());
    work.close();
    work.wait();
    stream.synchronize();
    ASSERT_TRUE(std::ranges::equal(device_bytes(device), bytes)) << "skew " << skew;
  }
}

std::vector<PipelineOptions> ways_to_stage() {
  return {{},
          {.window_bytes = 9000},
          {.may_register = true},
          {.plan = PlanSpec{Schedule::depth, Memory::pageable, 2, 5}},
          {.plan = PlanSpec{Schedule::pieces, Memory::staged, 3, 4}},
          {.plan = PlanSpec{Schedule::zero_copy, Memory::staged, 1, 3}}};
}

TEST_F(GpuViews, ServeAPipelineInEveryWayToStage) {
  constexpr std::size_t rows = 101;
  constexpr std::size_t columns = 67;
  std::vector<std::int64_t> order(rows);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(3));
  const Values values = noise(rows * columns);
  const std::vector<std::uint16_t> fortran(values.begin(), values.end());
  std::vector<std::uint64_t> wanted(values.size());
  for (std::size_t index = 0; index < wanted.size(); ++index) {
    wanted[(order[index / columns] * columns) + (index % columns)] =
        3ULL * fortran[(index % columns * rows) + (index / columns)];
  }

  for (const PipelineOptions& options : ways_to_stage()) {
    Scaler pipeline = scaler(values.size(), scale, options);
    for (int run = 0; run < 12; ++run) {
      std::vector<std::uint64_t> out(values.size());
      const auto in = converted<Value>(strided(fortran.data(), {{rows, 1}, {columns, rows}}));
      const auto scattered = converted<Value>(gathered(out, columns, order));
      run % 3 != 0 ? pipeline.run(in, scattered, 3U) : pipeline.submit(in, scattered, 3U).wait();
      ASSERT_TRUE(out == wanted) << describe(pipeline.report());
    }
  }
}

TEST_F(GpuViews, InPlaceLoseNothingToAValueThatDoesNotFit) {
  const Values values = noise(40'000);
  std::vector<std::uint64_t> wide(values.begin(), values.end());
  Scaler pipeline = scaler(wide.size());
  pipeline.run(converted<Value>(wide), converted<Value>(wide), 2U);
  ASSERT_TRUE(std::ranges::equal(wide, blended(values, 2)));
  wide[39'000] = 1ULL << 40U;
  const std::vector<std::uint64_t> before = wide;
  EXPECT_THAT([&] { pipeline.run(converted<Value>(wide), converted<Value>(wide), 2U); },
              ThrowsMessage<std::range_error>(HasSubstr("at [39000]")));
  EXPECT_TRUE(wide == before);
}

TEST_F(GpuViews, TakeIndicesThatEarlierWorkStillWrites) {
  const Values table = noise(5000);
  Values order(table.size());
  std::iota(order.rbegin(), order.rend(), 0);
  const Placed on_device(Where::device, order);
  Scaler pipeline = scaler(table.size());
  for (int run = 0; run < 3; ++run) {
    const Placed indices(Where::pinned, order.size());
    spin(std::chrono::milliseconds(3), nullptr);
    copy_async(indices.span().data(), on_device.span().data(), order.size() * sizeof(Value),
               cudaMemcpyDefault, nullptr);
    Values out(table.size());
    pipeline.run(gathered(table, 1, indices.input()), gathered(out, 1, indices.input()), 1U);
    ASSERT_TRUE(out == table);
  }
}

TEST_F(GpuViews, HoldAPackedOutput) {
  Values in(30'000);
  std::iota(in.begin(), in.end(), 0);
  Pipeline keep(in.size(), In<Value>("in"), Packed<Value>("kept"),
                PipelineOptions{.window_bytes = 50'000},
                [](Launch at, Span<const Value> values, PackedSpan<Value> kept) {
                  enqueue(KeepMultiples{values, kept, 3}, at.stream);
                });
  std::vector<std::int64_t> kept(in.size());
  ASSERT_THAT(keep.run(in, converted<Value>(kept)), ::testing::ElementsAre(10'000));
  for (std::int64_t index = 0; index <= 10'000; ++index) ASSERT_EQ(kept[index], 3 * index % 30'000);
}

}  // namespace
}  // namespace streamlap::testing
