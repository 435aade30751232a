#include <random>
#include <thread>

#include "streamlap/detail/cuda/kernels.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

using GpuCopy = GpuTest;

std::span<std::byte> bytes_of(const Placed& array) { return std::as_writable_bytes(array.span()); }

TEST_F(GpuCopy, MovesAnyLengthAtAnyAlignmentAndNothingBeside) {
  constexpr std::size_t count = 1'500'000;
  const Values values = noise(count);
  const auto source = std::as_bytes(std::span(values));
  std::mt19937 random(5);
  for (int trial = 0; trial < 12; ++trial) {
    const Where where = trial % 4 == 0 ? Where::pinned : Where::pageable;
    const Placed from(where, values);
    const Placed device(Where::device, count);
    const Placed to(where, count);
    const std::size_t bytes = random() % (source.size() - 512);
    const std::array<std::size_t, 3> offsets{random() % 512, random() % 512, random() % 512};
    const auto middle = bytes_of(device).subspan(offsets[1], bytes);
    upload(middle, bytes_of(from).subspan(offsets[0], bytes));
    download(bytes_of(to).subspan(offsets[2], bytes), middle);
    for (const auto& [array, offset] :
         {std::pair(&device, offsets[1]), std::pair(&to, offsets[2])}) {
      Values wanted(count);
      std::memcpy(&std::as_writable_bytes(std::span(wanted))[offset], &source[offsets[0]], bytes);
      ASSERT_TRUE(array->read() == wanted) << "trial " << trial;
    }
  }
}

TEST_F(GpuCopy, BeginsAfterTheStreamsEarlierWork) {
  constexpr std::size_t count = 600'000;
  const Stream stream("caller");
  const Placed device(Where::device, count);
  Values host(count);
  spin(std::chrono::milliseconds(5), stream.get());
  fill_async(device.span().data(), 1, count * sizeof(Value), stream.get());
  download(host, device.span(), stream.get());
  EXPECT_TRUE(host == Values(count, 0x01010101));
}

TEST_F(GpuCopy, TakesManyArraysInAnyMemoryAsOneTransfer) {
  std::mt19937 random(7);
  for (const bool waits : {true, false}) {
    std::vector<std::array<Placed, 3>> arrays;
    std::vector<Copy> up;
    std::vector<Copy> down;
    for (unsigned index = 0; index < 150; ++index) {
      const std::size_t count = 1 + (random() % (index % 50 == 0 ? 300'000 : 3000));
      const Where where =
          std::array{Where::pageable, Where::pageable, Where::pinned, Where::managed}.at(random() %
                                                                                         4);
      const auto& [from, device, to] = arrays.emplace_back(std::array{
          Placed(where, noise(count, index)), Placed(Where::device, count), Placed(where, count)});
      up.push_back({device.span(), from.input()});
      down.push_back({to.span(), device.input()});
    }
    if (waits) {
      upload(up);
      download(down);
    } else {
      const Frame first = upload_async(up);
      download_async(down).wait();
      first.wait();
    }
    for (const auto& [from, device, to] : arrays) ASSERT_TRUE(to.read() == from.read());
  }
}

TEST_F(GpuCopy, ThatReturnsAtOnceKeepsItsPlaceInTheStream) {
  constexpr std::size_t count = 5'000'000;  // more than a ring holds
  const Stream stream("caller");
  const Stream other("reader");
  const Placed source(Where::device, noise(count));
  const Placed middle(Where::device, count);
  const Placed last(Where::device, count);
  Values host(count);
  spin(std::chrono::milliseconds(5), stream.get());
  copy_async(middle.span().data(), source.span().data(), count * sizeof(Value), cudaMemcpyDefault,
             stream.get());
  const Frame out = download_async(host, middle.span(), stream.get());
  out.precede(other.get());
  const Frame back = upload_async(last.span(), host, other.get());
  other.synchronize();
  EXPECT_TRUE(out.done() && back.done());
  EXPECT_TRUE(last.read() == noise(count));
}

TEST_F(GpuCopy, BesideAStreamFollowsThatStreamsEarlierWork) {
  constexpr std::size_t count = 300'000;
  const Stream caller("caller");
  const Stream side("side");
  for (const Where where : {Where::pageable, Where::pinned}) {
    const Placed host(where, noise(count, 2));
    const Placed reused(Where::device, noise(count, 1));
    const Placed earlier(Where::device, count);
    spin(std::chrono::milliseconds(5), caller.get());
    copy_async(earlier.span().data(), reused.span().data(), count * sizeof(Value),
               cudaMemcpyDefault, caller.get());
    upload_beside({{reused.span(), host.input()}}, caller.get(), side.get()).wait();
    EXPECT_TRUE(earlier.read() == noise(count, 1));
    EXPECT_TRUE(reused.read() == noise(count, 2));
  }
}

TEST_F(GpuCopy, ServesManyThreadsAtOnce) {
  std::vector<std::jthread> threads;
  threads.reserve(12);
  for (unsigned seed = 0; seed < 12; ++seed) {
    threads.emplace_back([seed] {
      const Stream stream("thread");
      const Placed device(Where::device, 100'000);
      for (unsigned trip = 0; trip < 4; ++trip) {
        const Values values = noise(device.span().size(), (4 * seed) + trip);
        Values back(values.size());
        upload(device.span(), values, stream.get());
        download(back, device.span(), stream.get());
        EXPECT_TRUE(back == values);
      }
    });
  }
}

TEST_F(GpuCopy, RefusesWrongEnds) {
  const Placed device(Where::device, 10);
  Values host(10);
  const auto refused = [](const char* text) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(text));
  };
  EXPECT_THAT([&] { upload(device.span().first(9), host); }, refused("has 36 bytes"));
  EXPECT_THAT([&] { upload(host, device.span()); }, refused("not on the current device"));
  EXPECT_THAT([&] { download(std::as_const(host), device.span()); }, refused("const"));
}

// Every skew between the two ends, in both directions, paced and not.
TEST_F(GpuCopy, AKernelMovesExactlyItsBytes) {
  constexpr std::size_t count = 40'000;
  const Stream stream("mover");
  const Values values = noise(count);
  std::mt19937 random(6);
  for (std::size_t trial = 0; trial < 48; ++trial) {
    const bool up = trial % 2 == 0;
    const Placed from(up ? Where::pinned : Where::device, values);
    const Placed to(up ? Where::device : Where::pinned, count);
    Values wanted(count);
    Moves moves{.count = 2, .gbps = trial % 3 == 0 ? 10.0 : 0.0};
    for (std::size_t part = 0; part < moves.count; ++part) {
      const std::size_t source = (part * count * 2) + (random() % 200);
      const std::size_t target = source + (trial / 2);
      const std::size_t bytes = random() % (part == 0 ? 70'000 : 300);
      moves.parts[part] = {&bytes_of(to)[target], &bytes_of(from)[source], bytes};
      std::memcpy(&std::as_writable_bytes(std::span(wanted))[target],
                  &std::as_bytes(std::span(values))[source], bytes);
    }
    move_by_kernel(moves, stream.get());
    stream.synchronize();
    ASSERT_TRUE(to.read() == wanted) << "trial " << trial;
  }
}

}  // namespace
}  // namespace streamlap::testing
