#include <limits>
#include <set>

#include <gmock/gmock.h>

#include "streamlap/case.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/plan.hpp"
#include "streamlap/verify.hpp"

namespace streamlap {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Verification, NamesTheFirstBadIndex) {
  std::vector<int> values(1'000'000, 7);
  const auto check = [&] { expect_values("c", std::span(values), [](std::size_t) { return 7; }); };
  EXPECT_NO_THROW(check());
  values[999'999] = values[600'001] = values[400'003] = 8;
  EXPECT_THAT(check, ThrowsMessage<WrongResult>(
                         "wrong result at index 400003 of 'c': 8, where 7 was expected"));
}

TEST(Verification, NanMatchesNothing) {
  constexpr double nan = std::numeric_limits<double>::quiet_NaN();
  const auto check = [](double actual, double expected) {
    expect_values("x", std::span(&actual, 1), [=](std::size_t) { return expected; }, 0.5);
  };
  EXPECT_NO_THROW(check(1, 1.4));
  EXPECT_THROW(check(1, 1.6), WrongResult);
  EXPECT_THROW(check(nan, 1), WrongResult);
  EXPECT_THROW(check(1, nan), WrongResult);
  EXPECT_THROW(check(nan, nan), WrongResult);
}

TEST(HostMemory, MoreThanThereIsIsRefusedWithItsSize) {
  EXPECT_NO_THROW(require_host_memory(1024));
  EXPECT_THAT([] { require_host_memory(std::size_t{1} << 50U); },
              ThrowsMessage<Unsupported>(HasSubstr("needs 1 PiB")));
}

TEST(Grid, OffersEveryScheduleAndMemoryAndAllAreProved) {
  const Shape shape{1000, {{"in", Role::in, 64, 3}, {"out", Role::out, 64}}};
  for (const Options& options :
       {Options{}, Options{.streams = {3, 32}, .chunks = {7}}, Options{.full_sweep = true}}) {
    std::set<Schedule> schedules;
    std::set<Memory> memories;
    Grid grid = pipeline_grid(shape, Coverage::every_schedule, options);
    for (const Schedule schedule : grid.staged) grid.specs.push_back({schedule, Memory::staged});
    for (const PlanSpec& spec : grid.specs) {
      check_plan(make_plan(shape, spec));
      schedules.insert(spec.schedule);
      memories.insert(spec.memory);
    }
    EXPECT_EQ(schedules.size(), schedule_table().size());
    EXPECT_EQ(memories.size(), 5U);
  }
}

TEST(Grid, MapsEveryCountOfStreamsAgainstAsManyChunksOrMore) {
  const Shape shape{1000, {{"in", Role::in, 64}, {"out", Role::out, 64}}};
  for (const Coverage coverage : {Coverage::every_schedule, Coverage::brief_and_map}) {
    const Grid grid = pipeline_grid(shape, coverage, {});
    std::set<std::pair<std::size_t, std::size_t>> cells;
    for (const PlanSpec& spec : grid.map) {
      cells.emplace(spec.streams, spec.chunks);
      EXPECT_EQ(std::ranges::count(grid.on_request, spec), 0);
    }
    for (const std::size_t streams : {1, 2, 4, 8, 16, 32}) {
      for (const std::size_t chunks : {1, 2, 4, 8, 16, 32})
        EXPECT_EQ(cells.contains({streams, chunks}), streams <= chunks);
    }
  }
}

TEST(Grid, NeverCapturesOrMapsWhatCannotBe) {
  const Shape shape{
      .items = 10, .arrays = {{"out", Role::out, 4}}, .waits_on_host = true, .mappable = false};
  for (const PlanSpec& spec : pipeline_grid(shape, Coverage::every_schedule, {}).specs) {
    EXPECT_TRUE(spec.schedule != Schedule::graph && spec.schedule != Schedule::zero_copy);
  }
}

TEST(CaseId, SpellsItsAxesInOrder) {
  EXPECT_EQ((CaseId{"pipeline", "vector_sum", "plain", "depth", "pinned", "", 67108864, {}, 4, 16}
                 .name()),
            "pipeline/vector_sum/plain/depth/pinned/size:67108864/streams:4/chunks:16");
}

TEST(Options, ListsTakeCommasAndRepeatsAndHoldEachValueOnce) {
  const std::array arguments{"bench",           "--shape=2x3x4x5,1Kix7", "--shape",
                             "2x3x4x5",         "--radius=0,50,0",       "--pinned-memory=1MiB",
                             "--sizes=1Ki,1024"};
  const Options options = parse_options(arguments.size(), arguments.data()).value_or(Options{});
  EXPECT_THAT(options.shapes_of_rank(4), ElementsAre(ElementsAre(2, 3, 4, 5)));
  EXPECT_THAT(options.shapes_of_rank(2), ElementsAre(ElementsAre(1024, 7)));
  EXPECT_THAT(options.radii, ElementsAre(0, 50));
  EXPECT_THAT(options.sizes, ElementsAre(1024));
  EXPECT_EQ(options.pinned_memory, mebi);
}

}  // namespace
}  // namespace streamlap
