#include <set>
#include <utility>

#include <gmock/gmock.h>

#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

using ::testing::HasSubstr;

std::string refusal(const std::vector<Array>& declared, const HostArrays& arrays) try {
  require_match({16, declared}, arrays);
  return "";
} catch (const std::invalid_argument& error) {
  return error.what();
}

const Array input{"x", Role::in, 4};
const Array output{"y", Role::out, 4};

TEST(HostArrays, AnOutputMayBeExactlyAnInputAndInputsMayOverlap) {
  std::vector<float> values(24);
  const std::span all(values);
  EXPECT_EQ(refusal({input, output}, {all.first(16), all.first(16)}), "");
  EXPECT_EQ(refusal({input, input}, {all.first(16), all.last(16)}), "");
  EXPECT_TRUE(works_in_place({16, {input, output}}, {all.first(16), all.first(16)}));
  EXPECT_FALSE(works_in_place({16, {input, input}}, {all.first(16), all.first(16)}));
}

TEST(HostArrays, OtherOverlapsAreRefusedByName) {
  std::vector<float> values(32);
  const std::span x = std::span(values).first(16);
  EXPECT_EQ(refusal({{"x", Role::in, 4, 1}, output}, {x, x}),
            "output 'y' overlaps 'x', an input with a halo");
  EXPECT_THAT(refusal({input, output}, {x, std::span(values).subspan(15, 16)}),
              HasSubstr("do not coincide"));
  EXPECT_THAT(refusal({{"x", Role::in, 8}, output}, {values, x}), HasSubstr("do not coincide"));
  EXPECT_THAT(refusal({output, output}, {x, x}), HasSubstr("an output too"));
  EXPECT_THAT(refusal({{"x", Role::shared, 64}, output}, {x, x}), HasSubstr("every chunk reads"));
  EXPECT_THAT(refusal({input, {"y", Role::packed, 4}}, {x, x}), HasSubstr("'y' overlaps 'x'"));
}

TEST(HostArrays, WrongLengthsConstantOutputsAndUndeclaredGapsAreRefusedByName) {
  std::vector<float> values(64);
  EXPECT_THAT(refusal({output}, {values}), HasSubstr("'y' needs 64 bytes, and was given 256"));
  EXPECT_THAT(refusal({output}, {std::span(std::as_const(values)).first(16)}),
              HasSubstr("'y' is an output"));
  EXPECT_THAT(refusal({output}, {HostArray::rows(values.data(), 16, 1, 8)}),
              HasSubstr("'y' has gaps"));
  EXPECT_THROW(HostArray::rows(values.data(), 4, 4, 8), std::invalid_argument);
}

TEST(HostArrays, OverlapMeansAByteInCommon) {
  testing::RandomPlans random(1);
  std::vector<std::byte> image(200);
  const auto window = [&] {
    const std::size_t width = random.between(1, 5);
    return HostArray::rows(&image[random.between(0, 40)], random.between(1, 6), width,
                           random.between(0, 1) == 0 ? 8 : width + random.between(0, 6));
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const std::array windows{window(), window()};
    std::set<std::byte*> bytes;
    for (const HostArray& array : windows) {
      for (std::size_t byte = 0; byte < array.bytes(); ++byte) bytes.insert(array.at(byte));
    }
    ASSERT_EQ(overlap(windows[0], windows[1]),
              bytes.size() < windows[0].bytes() + windows[1].bytes())
        << "trial " << trial;
  }
}

}  // namespace
}  // namespace streamlap
