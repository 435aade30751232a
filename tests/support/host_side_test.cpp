#include <random>

#include <gmock/gmock.h>

#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/detail/support/worker_pool.hpp"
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

TEST(WorkerPool, RunsEachWorkerOnceARound) {
  WorkerPool pool(5);
  std::vector<int> calls(5);
  for (int round = 0; round < 200; ++round) pool.run([&](std::size_t worker) { ++calls[worker]; });
  EXPECT_THAT(calls, Each(200));
}

TEST(WorkerPool, LeavesOutOnlyWorkersThatHaveNotBegun) {
  WorkerPool pool(5);
  for (int round = 0; round < 300; ++round) {
    std::vector<int> marks(5);
    const auto job = [&](std::size_t worker) {
      ++marks[worker];
      std::this_thread::yield();
      ++marks[worker];
    };
    pool.run(job, WorkerPool::Needed::caller);
    ASSERT_EQ(marks.front(), 2);
    ASSERT_THAT(marks, Each(::testing::AnyOf(0, 2)));
  }
}

TEST(WorkerPool, AFailureReleasesTheOthersAndReachesTheCaller) {
  WorkerPool pool(3);
  const auto job = [&](std::size_t worker) {
    if (worker == 2) throw std::runtime_error("worker 2");
    while (!pool.failed()) std::this_thread::yield();
  };
  EXPECT_THAT([&] { pool.run(job); }, ThrowsMessage<std::runtime_error>("worker 2"));
  EXPECT_NO_THROW(pool.run([](std::size_t) {}));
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

TEST(HostCopies, AreExactAtAnyAlignmentAndLength) {
  std::vector<unsigned char> from(300'000);
  std::ranges::generate(from, std::minstd_rand(1));
  for (const auto copy : {cached_copy, streaming_copy}) {
    for (std::size_t skew = 0; skew < 140; skew += 3) {
      for (const std::size_t bytes : {0, 1, 127, 128, 129, 500, 16'384, 16'511, 299'000}) {
        std::vector<unsigned char> to(from.size());
        std::vector<unsigned char> expected(from.size());
        std::copy_n(&from[3], bytes, &expected[skew]);
        copy(HostArray(to).data() + skew, HostArray(from).data() + 3, bytes);
        ASSERT_TRUE(to == expected) << bytes << " bytes at " << skew;
      }
    }
  }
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
