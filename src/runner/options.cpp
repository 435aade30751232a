#include "streamlap/options.hpp"

#include <algorithm>
#include <functional>
#include <regex>
#include <sstream>

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <unistd.h>

#include "streamlap/errors.hpp"
#include "streamlap/spec.hpp"
#include "streamlap/units.hpp"
#include "streamlap_version.hpp"

namespace streamlap {
namespace {

constexpr std::size_t most_repetitions = 1'000'000;
constexpr int largest_radius = mebi;
constexpr int longest_us = 100'000;
constexpr double most_elements = 0x1p50;

std::size_t count_up_to(std::size_t most, const std::string& text) {
  const std::size_t count = parse_count(text);
  if (count > most) throw UsageError(fmt::format("'{}' is more than the limit of {}", text, most));
  return count;
}

int from_zero_up_to(int most, const std::string& text) {
  return text == "0" ? 0 : static_cast<int>(count_up_to(most, text));
}

Options::Extents parse_shape(const std::string& text) {
  Options::Extents extents;
  double elements = 1;
  std::istringstream parts(text + 'x');
  for (std::string part; std::getline(parts, part, 'x');) {
    extents.push_back(parse_count(part));
    elements *= static_cast<double>(extents.back());
  }
  if (extents.size() != 2 && extents.size() != 4)
    throw UsageError(fmt::format("'{}' is neither NxCxHxW nor HxW", text));
  if (elements > most_elements) throw UsageError(fmt::format("'{}' is too large", text));
  return extents;
}

// Adds the flag's name to a parser's complaint.
auto parse_for(const std::string& flag, const auto& parse, const std::string& text) try {
  return parse(text);
} catch (const UsageError& error) {
  throw UsageError(fmt::format("{}: {}", flag, error.what()));
}

// A value given twice counts once.
template <class Value, class Parse>
CLI::Option* add_list(CLI::App& app, const std::string& flag, std::vector<Value>& values,
                      Parse parse, const char* help) {
  const auto store = [&values, flag, parse](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const Value value = parse_for(flag, parse, text);
      if (std::ranges::count(values, value) == 0) values.push_back(value);
    }
  };
  return app.add_option_function<std::vector<std::string>>(flag, store, help)
      ->delimiter(',')
      ->type_name("N,...");
}

void add_bytes(CLI::App& app, const std::string& flag, std::size_t& bytes, const char* help) {
  const auto store = [&bytes, flag](std::string text) {
    if (text.ends_with("iB")) text.pop_back();
    bytes = parse_for(flag, parse_count, text);
  };
  app.add_option_function<std::string>(flag, store, help)->type_name("BYTES");
}

void add_suite_flags(CLI::App& app, Options& options) {
  auto* device =
      app.add_option("--device", options.devices, "The GPU to measure (default 0)")->expected(1);
  auto* devices =
      app.add_option("--devices", options.devices, "Spread pipelines' chunks over these GPUs");
  device->check(CLI::Range(0, 255))->excludes(devices->check(CLI::Range(0, 255))->delimiter(','));
  add_list(app, "--sizes", options.sizes, parse_count, "Elements, such as 4096,64Mi");
  add_list(app, "--shape", options.shapes, parse_shape, "NxCxHxW for the loss, HxW for the filter")
      ->type_name("SHAPE,...");
  add_list(app, "--radius", options.radii, std::bind_front(from_zero_up_to, largest_radius),
           "Of the box filter");
  add_list(app, "--lengths", options.lengths_us, std::bind_front(from_zero_up_to, longest_us),
           "Of the kernel that is timed or waited for, in microseconds");
  auto* streams = add_list(app, "--streams", options.streams,
                           std::bind_front(count_up_to, most_streams), "Stream counts, 1 to 32");
  auto* chunks =
      add_list(app, "--chunks", options.chunks, std::bind_front(count_up_to, most_chunks),
               "Chunk counts (default: one a stream)");
  add_bytes(app, "--device-memory", options.device_memory,
            "Stream pipelines through this many bytes, such as 256Mi");
  add_bytes(app, "--pinned-memory", options.pinned_memory,
            "The most that staging may pin (default 128Mi)");
  auto* sweep_flag =
      app.add_option_function<std::string>(
             "--sweep",
             [&options](const std::string& sweep) { options.full_sweep = sweep == "full"; },
             "How much of the grid to run")
          ->check(CLI::IsMember({"default", "full"}));
  app.add_flag("--quick", options.quick, "Only streams against chunks and `auto`, at one size")
      ->excludes(streams, chunks, sweep_flag);
  auto* timeline = app.add_option("--timeline", options.timeline_folder,
                                  "Write a Chrome trace for each pipeline here");
  app.add_flag_callback(
         "--no-trace", [&options] { options.trace = false; }, "Leave CUPTI alone")
      ->excludes(timeline->type_name("DIR"));
  auto* calibrate =
      app.add_option("--calibrate", options.calibration_file, "Write a machine profile, and stop");
  app.add_option_function<std::string>(
         "--check-races",
         [&options](const std::string& filter) {
           options.check_races = true;
           if (!filter.empty()) options.filter = filter;
         },
         "Look for races in the pipelines, in place of timing them")
      ->expected(0, 1)
      ->type_name("[FILTER]")
      ->excludes(calibrate->type_name("FILE"));
  app.add_flag("--take-turns", options.take_turns, "For `streamlap versus` (turns-protocol-2)");
  app.add_option("--commit", options.commit, "What to put in the commit column")
      ->envname("STREAMLAP_COMMIT");
}

std::string variable_for(std::string name) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::toupper(c); });
  return "BENCHMARK_" + name;
}

// Those of Google Benchmark's flags that we act on, or that it would not check.
void add_benchmark_flags(CLI::App& app, Options& options, std::string& colour) {
  const auto adopt = [](const std::string& name, CLI::Option* option) {
    return option->envname(variable_for(name))->take_last()->group("Google Benchmark");
  };
  const auto add = [&](const std::string& name, auto& value, const char* help) {
    return adopt(name, app.add_option("--benchmark_" + name, value, help));
  };
  const CLI::IsMember formats({"console", "json", "csv"});
  add("filter", options.filter, "Run the cases that match; -REGEX for those that do not")
      ->expected(0, 1);
  add("format", options.display_format, "Of standard output")->check(formats);
  add("out", options.out, "Also write the results to this file");
  add("out_format", options.out_format, "Default: csv for a .csv file, else json")->check(formats);
  add("min_time", options.min_time, "For each case: seconds (0.5s) or iterations (10x)");
  add("time_unit", options.style.time_unit, "Of the console and JSON")
      ->check(CLI::IsMember({"ns", "us", "ms", "s"}));
  add("color", colour, "auto, true or false");
  // These two are checked by their parsers: CLI11 ignores a variable that fails a `check`.
  const auto add_parsed = [&](const std::string& name, auto store, const char* help) {
    const std::string both = fmt::format("--benchmark_{} (or {})", name, variable_for(name));
    adopt(name,
          app.add_option_function<std::string>(
              "--benchmark_" + name,
              [both, store](const std::string& text) { parse_for(both, store, text); }, help));
  };
  add_parsed(
      "repetitions",
      [&options](const std::string& text) {
        options.benchmark_flags.push_back(
            fmt::format("--benchmark_repetitions={}", count_up_to(most_repetitions, text)));
      },
      "Of each case");
  add_parsed(
      "min_warmup_time",
      [&options](const std::string& text) {
        options.warm_up = parse_duration(text.ends_with('s') ? text : text + 's');
      },
      "For each case, in seconds by the wall clock");
  app.add_flag("--benchmark_list_tests", options.list_only, "Print the cases' names; needs no GPU")
      ->envname("BENCHMARK_LIST_TESTS")
      ->group("Google Benchmark");
}

}  // namespace

std::optional<Options> parse_options(int argc, const char* const* argv) {
  Options options;
  std::string colour = "auto";
  CLI::App app(
      "Measures how CUDA streams overlap copies and kernels, against this machine's limit.");
  app.footer("Every other --benchmark_* flag is Google Benchmark's own.")->allow_extras();
  app.set_version_flag("--version", fmt::format("streamlap {}", streamlap_version));
  add_benchmark_flags(app, options, colour);
  add_suite_flags(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    app.exit(help);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what());
  }

  if (!options.min_time.empty() &&
      !std::regex_match(options.min_time,
                        std::regex(R"([1-9]\d{0,8}x|(\d+\.?\d*|\.\d+)(e-?\d)?s?)"))) {
    throw UsageError(
        fmt::format("--benchmark_min_time: '{}' is neither seconds (0.5s) nor iterations (10x)",
                    options.min_time));
  }
  if (options.out_format.empty())
    options.out_format = options.out.extension() == ".csv" ? "csv" : "json";
  options.style.colour = colour == "auto" ? isatty(STDOUT_FILENO) != 0
                                          : colour == "true" || colour == "yes" || colour == "1";
  std::ranges::copy(app.remaining(), std::back_inserter(options.benchmark_flags));
  return options;
}

}  // namespace streamlap
