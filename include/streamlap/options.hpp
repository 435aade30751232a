#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "streamlap/units.hpp"

namespace streamlap {

// How many schedules a problem gets when no flag says otherwise.
enum class Coverage : std::uint8_t {
  brief,  // one stream, and `engines`
  brief_and_auto,
  every_schedule,  // and the map of streams against chunks
  auto_alone,
  brief_and_map,  // `brief_and_auto`, and the map
};

// How the table on standard output looks.
struct ConsoleStyle {
  std::string time_unit;  // empty for one that suits each row
  bool colour = false;
};

// A benchmark program's command line, already checked; docs/usage.md describes the flags. An empty
// list leaves the choice to the suite, and no list but `devices` has a value twice.
struct Options {
  std::vector<int> devices{0};
  std::vector<std::size_t> sizes;
  std::vector<std::size_t> streams;
  std::vector<std::size_t> chunks;
  std::size_t device_memory = 0;  // bytes; 0 for most of what is free
  bool full_sweep = false;
  bool trace = true;
  bool check_races = false;
  std::filesystem::path timeline_folder;
  std::filesystem::path calibration_file;
  std::string commit;

  std::string filter;
  bool list_only = false;
  std::string display_format = "console";
  std::filesystem::path out;
  std::string out_format;
  std::string min_time;  // empty for the default
  ConsoleStyle style;
  std::vector<std::string> benchmark_flags;  // the rest, for Google Benchmark

  using Extents = std::vector<std::size_t>;
  std::vector<Extents> shapes;  // each NxCxHxW or HxW
  std::vector<int> radii;
  std::size_t pinned_memory = 128 * mebi;  // the most that staging may pin
  Microseconds warm_up{};                  // for each case, by the wall clock
  std::vector<int> lengths_us;             // of the kernel in the `timing` and `sync` families
  bool take_turns = false;
  bool quick = false;

  [[nodiscard]] std::vector<int> lengths_or(const std::vector<int>& usual) const {
    return lengths_us.empty() ? usual : lengths_us;
  }
  [[nodiscard]] std::vector<Extents> shapes_of_rank(std::size_t rank) const {
    std::vector<Extents> chosen = shapes;
    std::erase_if(chosen, [rank](const Extents& shape) { return shape.size() != rank; });
    return chosen;
  }
};

// Also reads the BENCHMARK_* variables. Empty after printing the help. Throws `UsageError`, naming
// the flag.
std::optional<Options> parse_options(int argc, const char* const* argv);

}  // namespace streamlap
