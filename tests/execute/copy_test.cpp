#include <random>

#include "streamlap/detail/cuda/kernels.hpp"
#include "tests/gpu/gpu_test.hpp"
#include "tests/gpu/values.hpp"

namespace streamlap::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// The copies keep their threads and slots for the life of the process.
class GpuCopy : public GpuTest {
 protected:
  void TearDown() override {}
};

std::span<std::byte> bytes_of(const Placed& array) { return std::as_writable_bytes(array.span()); }

TEST_F(GpuCopy, MovesAnyLengthAtAnyAlignmentAndNothingBeside) {
  constexpr std::size_t count = 1'500'000;
  const Values values = noise(count);
  const auto source = std::as_bytes(std::span(values));
  std::mt19937 random(5);
  for (int trial = 0; trial < 12; ++trial) {
    const Where where = trial % 4 == 0 ? Where::pinned : Where::ordinary;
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
