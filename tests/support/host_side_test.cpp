#include <gmock/gmock.h>

#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/shape.hpp"

namespace streamlap {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Sampling, OneDelayDoesNotMoveTheTypicalTime) {
  for (int delayed = 0; delayed < 4; ++delayed) {
    int call = 0;
    EXPECT_EQ(typical([&] { return call++ == delayed ? 9000 : 500; }), 500);
  }
}

TEST(InParallel, VisitsEveryIndexOnce) {
  std::vector<int> visits(1001);
  in_parallel(
      visits.size(),
      [&](std::size_t begin, std::size_t end) {
        std::for_each(&visits[begin], visits.data() + end, [](int& count) { ++count; });
      },
      1);
  EXPECT_THAT(visits, Each(1));
}

TEST(HostArrays, MustMatchTheShape) {
  const Shape shape{4, {{"x", Role::in, 4}, {"sums", Role::partial, 8}, {"y", Role::out, 4}}};
  std::vector<float> right(4);
  std::vector<double> too_long(4);
  const std::vector<float> constant(4);
  const auto refusal = [](const char* words) {
    return ThrowsMessage<std::invalid_argument>(HasSubstr(words));
  };
  EXPECT_NO_THROW(require_match(shape, {constant, right}));
  EXPECT_THAT([&] { require_match(shape, {right}); }, refusal("takes 2 arrays"));
  EXPECT_THAT([&] { require_match(shape, {too_long, right}); },
              refusal("'x' needs 16 bytes, and was given 32"));
  EXPECT_THAT([&] { require_match(shape, {right, constant}); }, refusal("'y' is an output"));
}

}  // namespace
}  // namespace streamlap
