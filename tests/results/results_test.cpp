#include <limits>
#include <set>
#include <sstream>

#include <gmock/gmock.h>
#include <unistd.h>

#include "streamlap/detail/results/columns.hpp"
#include "streamlap/detail/results/console.hpp"
#include "streamlap/detail/results/csv.hpp"
#include "streamlap/detail/results/output_file.hpp"

namespace streamlap {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

Row pipeline_row(const char* schedule, const char* memory, std::size_t size, double time,
                 double serial) {
  Row row{.id = {"pipeline", "sum", "plain", schedule, memory, "", size}, .real_us = time};
  row.figures.bytes_h2d = static_cast<double>(size);
  row.figures.set_serial(Microseconds(serial), Microseconds(time));
  row.figures.set_bound(Microseconds(0.9 * time), Microseconds(time));
  return row;
}

TEST(Columns, EveryNumberOfFiguresHasOne) {
  const Figures figures;
  std::set<const Figures::Number*> members;
  for (const Counter& counter : counters) members.insert(&(figures.*counter.member));
  const std::size_t texts = (4 * sizeof(std::string)) + sizeof(std::vector<std::string>);
  EXPECT_EQ(members.size(), counters.size());
  EXPECT_EQ(members.size(), (sizeof figures - texts) / sizeof(Figures::Number));
}

TEST(Columns, TheGpusIdentityFollowsTheBoundAndOnlyFiniteNumbersAreWritten) {
  const Row row{.figures = {.overlap = std::numeric_limits<double>::infinity(),
                            .timer_error_us = -1.5,
                            .bound_us = 7,
                            .bound_efficiency = 0.5}};
  const RunInfo run{
      .gpu_uuid = "GPU-1", .pci_address = "0000:1b:00.0", .gpu_numa_node = 0, .link_width = 16};
  EXPECT_THAT(csv_line(row, run), AllOf(HasSubstr(",7,0.5,GPU-1,0000:1b:00.0,0,,16"),
                                        HasSubstr(",-1.5,"), Not(HasSubstr("inf"))));
}

TEST(Console, FitsItsWidthAndEndsWithTheBestCase) {
  ConsoleTable table(3, {});
  const auto row = [](const char* schedule, double time) {
    Row made = pipeline_row(schedule, "registered", 4096, time, 30);
    made.id.workload = std::string(90, 'w');
    made.figures.limit = "h2d";
    made.figures.label = std::string(300, 'l');
    return made;
  };
  Row failed = row("taper", 1);
  failed.error = std::string(200, 'e');
  std::string text = table.lines(row("serial", 30));
  text += table.lines(row("depth", 20));
  text += table.lines(failed);
  std::istringstream lines(text + table.summary());
  for (std::string line; std::getline(lines, line);) EXPECT_LE(line.size(), console_width);
  EXPECT_THAT(text, HasSubstr("[3/3] taper/registered FAILED"));
  EXPECT_THAT(table.summary(), ::testing::StartsWith("\nBest case for"));
  EXPECT_THAT(table.summary(), ContainsRegex("depth/[^ ]+[ \n]+0.90[ \n]+20.0 us +1.50 +h2d"));
  EXPECT_THAT(table.summary(), ContainsRegex("Legend\n +of bound "));
}

TEST(Console, ARowWithoutABoundShowsItsFloor) {
  ConsoleTable table(2, {});
  Row row = pipeline_row("depth", "pinned", 4096, 20, 30);
  row.figures.set_floor(Microseconds(22), Microseconds(20));
  EXPECT_THAT(table.lines(row), ContainsRegex("of bound +time +bound .* 0.90 +20.0 us +18.0 us"));
  row.figures.bound_us = row.figures.bound_efficiency = std::nullopt;
  EXPECT_THAT(table.lines(row), ContainsRegex("efficiency +time +floor .* 1.10 +20.0 us +22.0 us"));
}

TEST(Console, SaysWhereCopiesAreInsideTheKernelAndGivesEachKernelsTime) {
  ConsoleTable table(2, {});
  Row chunked = pipeline_row("depth", "pinned", 4096, 20, 30);
  chunked.figures.overlap = 0.75;
  Row mapped = pipeline_row("zero_copy", "mapped", 4096, 15, 30);
  mapped.figures.overlap_note = "in kernel";
  mapped.figures.kernel_times_us = "a 1.0; b 2.0";
  EXPECT_THAT(table.lines(chunked), HasSubstr("1.50      0.75"));
  EXPECT_THAT(table.lines(mapped), AllOf(HasSubstr("2.00 in kernel"), Not(HasSubstr("overlap")),
                                         HasSubstr("kernels, in us: a 1.0; b 2.0\n")));
  EXPECT_THAT(table.summary(), ContainsRegex("zero_copy/mapped .* 2.00 in kernel"));
}

TEST(OutputFile, HasOneWriterAtATime) {
  const auto path = std::filesystem::path(::testing::TempDir()) / std::to_string(getpid());
  OutputFile first(path);
  first.write("first");
  EXPECT_THROW(OutputFile{path}, UsageError);
  first.commit();
  EXPECT_EQ(std::filesystem::file_size(path), 5U);
  write_whole_file(path, "2nd");
  EXPECT_EQ(std::filesystem::file_size(path), 3U);
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace streamlap
