#include "streamlap/detail/tune/differences.hpp"

#include <cmath>

#include <gmock/gmock.h>

namespace streamlap {
namespace {

template <class T>
std::optional<std::size_t> differ(const std::vector<T>& expected, const std::vector<T>& actual,
                                  Number number,
                                  std::optional<Tolerance> tolerance = Tolerance{
                                      .relative = 0.01}) {
  return first_difference(std::as_bytes(std::span(expected)), std::as_bytes(std::span(actual)),
                          number, tolerance);
}

TEST(Differences, NoToleranceLetsNanOrInfinityPass) {
  const auto floats = [](float expected, float actual) {
    return differ<float>({1, expected}, {1, actual}, Number::float32);
  };
  EXPECT_EQ(floats(100, 100.5), std::nullopt);
  EXPECT_EQ(floats(NAN, -NAN), std::nullopt);
  EXPECT_EQ(floats(100, 102), 4U);
  EXPECT_EQ(floats(100, NAN), 4U);
  EXPECT_EQ(floats(INFINITY, 100), 4U);
  EXPECT_EQ(floats(INFINITY, -INFINITY), 4U);
}

TEST(Differences, ReadsBothKindsOfHalf) {
  // One unit in the last place of 1 is 2^-10 in a float16, and 2^-7 in a bfloat16.
  const Tolerance tolerance{.relative = 0.002};
  EXPECT_EQ(differ<std::uint16_t>({0x3C00, 0x3C00}, {0x3C02, 0x3C03}, Number::float16, tolerance),
            2U);
  EXPECT_EQ(differ<std::uint16_t>({0x3F80}, {0x3F81}, Number::bfloat16, tolerance), 0U);
  EXPECT_EQ(differ<std::uint16_t>({0x3F80}, {0x3F81}, Number::bfloat16), std::nullopt);
}

TEST(Differences, FindsTheFirstInALongArrayAndAMissingEnd) {
  const std::vector<char> expected(9 * mebi, 1);
  std::vector<char> actual = expected;
  actual[8 * mebi] = actual[(3 * mebi) + 1] = 2;
  EXPECT_EQ(differ(expected, actual, Number::exact), (3 * mebi) + 1);
  EXPECT_EQ(differ<char>({1, 2}, {1}, Number::exact), 1U);
}

}  // namespace
}  // namespace streamlap
