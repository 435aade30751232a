#include <gmock/gmock.h>

#include "streamlap/spec.hpp"
#include "tests/plan/random_plans.hpp"

namespace streamlap {
namespace {

using ::testing::ElementsAre;

std::vector<std::size_t> counts(const std::vector<Piece>& pieces) {
  std::vector<std::size_t> result(pieces.size());
  std::ranges::transform(pieces, result.begin(), &Piece::count);
  return result;
}

TEST(Partition, TilesAnySizeWithPiecesThatAreNotEmpty) {
  testing::RandomPlans random(1);
  for (int trial = 0; trial < 5000; ++trial) {
    const std::size_t items = random.between(1, std::size_t{1} << random.between(0, 45));
    const std::size_t chunks = random.between(1, 200);
    const auto pieces = partition(items, chunks, static_cast<Taper>(trial % 4),
                                  std::size_t{1} << random.between(0, 8));
    ASSERT_EQ(pieces.size(), std::min(items, chunks));
    std::size_t next = 0;
    for (const Piece piece : pieces) {
      ASSERT_EQ(piece.offset, next);
      ASSERT_TRUE(piece.count > 0 && piece.count <= items);
      next += piece.count;
    }
    ASSERT_EQ(next, items);
  }
}

TEST(Partition, EvenPiecesDifferByAtMostOne) {
  EXPECT_THAT(counts(partition(10, 4)), ElementsAre(3, 2, 3, 2));
  EXPECT_THAT(counts(partition(3, 32)), ElementsAre(1, 1, 1));
}

TEST(Partition, TapersHalveTowardsTheirEnds) {
  EXPECT_THAT(counts(partition(703, 3, Taper::falling)), ElementsAre(401, 201, 101));
  EXPECT_THAT(counts(partition(703, 3, Taper::rising)), ElementsAre(101, 201, 401));
  EXPECT_THAT(counts(partition(403, 3, Taper::peaked)), ElementsAre(101, 201, 101));
}

TEST(Partition, PiecesBeginOnTheGrain) {
  for (const Piece piece : partition(1'000'003, 7, Taper::falling, 64))
    EXPECT_EQ(piece.offset % 64, 0U);
}

}  // namespace
}  // namespace streamlap
