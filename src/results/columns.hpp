#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <variant>

#include "streamlap/detail/results/row.hpp"

// The table of columns, from which the CSV, the console and Google Benchmark's counters come.
namespace streamlap {

using Cell = std::variant<std::monostate, std::int64_t, double, std::string>;

// How the console shows a column. Of those in one place, the last that has a value is shown.
struct Display {
  int place = 0;  // from the left; 0 for none
  const char* heading = "";
  bool is_time = false;
  bool in_summary = true;
  const char* legend = "";
  std::size_t width = 7;  // the least, but for a time
};

struct Column {
  const char* name;
  Figures::Number Figures::* figure = nullptr;         // a number that a measurement reports
  Cell (*read)(const Row&, const RunInfo&) = nullptr;  // anything else
  Display display;

  // Empty for what was not measured, or is not finite.
  [[nodiscard]] Cell cell(const Row& row, const RunInfo& run) const;
};

namespace cells {

inline Cell from(const std::string& text) { return text.empty() ? Cell() : text; }
inline Cell from(Figures::Number number) { return number ? *number : Cell(); }
template <std::integral Count>
Cell from(std::optional<Count> count) {
  return count ? static_cast<std::int64_t>(*count) : Cell();
}

// A member of the row, of its id or figures, or of the run.
template <auto member>
Cell of(const Row& row, const RunInfo& run) {
  if constexpr (requires { row.*member; }) return from(row.*member);
  if constexpr (requires { row.id.*member; }) return from(row.id.*member);
  if constexpr (requires { row.figures.*member; }) return from(row.figures.*member);
  if constexpr (requires { run.*member; }) return from(run.*member);
}

Cell name(const Row& row, const RunInfo& run);
Cell time_unit(const Row& row, const RunInfo& run);
Cell error_occurred(const Row& row, const RunInfo& run);
Cell streams(const Row& row, const RunInfo& run);
Cell chunks(const Row& row, const RunInfo& run);
Cell verified(const Row& row, const RunInfo& run);
Cell warnings(const Row& row, const RunInfo& run);
Cell schema(const Row& row, const RunInfo& run);

}  // namespace cells

// In the CSV's order, which released readers rely on: a new column goes at the end.
inline constexpr auto columns = std::to_array<Column>({
    {"name", {}, cells::name},
    {"iterations", {}, cells::of<&Row::iterations>},
    {"real_time", {}, cells::of<&Row::real_us>, {.place = 2, .heading = "time", .is_time = true}},
    {"cpu_time", {}, cells::of<&Row::cpu_us>},
    {"time_unit", {}, cells::time_unit},
    {"bytes_per_second", &Figures::bytes_per_second},
    {"items_per_second", &Figures::items_per_second},
    {"label", {}, cells::of<&Figures::label>},
    {"error_occurred", {}, cells::error_occurred},
    {"error_message", {}, cells::of<&Row::error>},
    {"family", {}, cells::of<&CaseId::family>},
    {"workload", {}, cells::of<&CaseId::workload>},
    {"variant", {}, cells::of<&CaseId::variant>},
    {"dtype", {}, cells::of<&CaseId::dtype>},
    {"schedule", {}, cells::of<&CaseId::schedule>},
    {"memory", {}, cells::of<&CaseId::memory>},
    {"size", {}, cells::of<&CaseId::size>},
    {"streams", &Figures::streams, cells::streams},
    {"chunks", &Figures::chunks, cells::chunks},
    {"repetition", {}, cells::of<&Row::repetition>},
    {"bytes_h2d", &Figures::bytes_h2d},
    {"bytes_d2h", &Figures::bytes_d2h},
    {"skipped", {}, cells::of<&Row::skipped>},
    {"event_us", &Figures::event_us},
    {"link_floor_us", &Figures::link_floor_us},
    {"kernel_alone_us", &Figures::kernel_alone_us},
    {"floor_us",
     &Figures::floor_us,
     {},
     {.place = 3, .heading = "floor", .is_time = true, .in_summary = false}},
    {"efficiency",
     &Figures::efficiency,
     {},
     {.place = 1,
      .heading = "efficiency",
      .legend = "floor / time. A kernel's floor only moves its bytes, so one that computes much is "
                "rightly far below 1."}},
    {"serial_us", &Figures::serial_us},
    {"speedup",
     &Figures::speedup,
     {},
     {.place = 4,
      .heading = "speed-up",
      .legend = "Against the same work on one stream; in contended, against plain copies."}},
    {"h2d_busy_us", &Figures::h2d_busy_us},
    {"kernel_busy_us", &Figures::kernel_busy_us},
    {"d2h_busy_us", &Figures::d2h_busy_us},
    {"copy_compute_us", &Figures::copy_compute_us},
    {"compute_overlap", &Figures::compute_overlap},
    {"overlap",
     &Figures::overlap,
     {},
     {.place = 5,
      .heading = "overlap",
      .legend = "0 if copies and kernels run in turn; 1 if all hide behind the busiest.",
      .width = 9}},
    {"limit",
     {},
     cells::of<&Figures::limit>,
     {.place = 6,
      .heading = "limit",
      .legend = "What sets the time: h2d (upload), d2h (download), kernel, host, launch, or serial "
                "(stages in turn)."}},
    {"verified", &Figures::verified, cells::verified},
    {"predicted_us", &Figures::predicted_us},
    {"registers", &Figures::registers},
    {"shared_static_bytes", &Figures::shared_static_bytes},
    {"shared_dynamic_bytes", &Figures::shared_dynamic_bytes},
    {"occupancy", &Figures::occupancy},
    {"timer_error_us", &Figures::timer_error_us},
    {"warnings", {}, cells::warnings},
    {"run_id", {}, cells::of<&RunInfo::run_id>},
    {"started", {}, cells::of<&RunInfo::started>},
    {"host", {}, cells::of<&RunInfo::host>},
    {"gpu", {}, cells::of<&RunInfo::gpu>},
    {"driver", {}, cells::of<&RunInfo::driver>},
    {"cuda", {}, cells::of<&RunInfo::cuda>},
    {"commit", {}, cells::of<&RunInfo::commit>},
    {"schema", {}, cells::schema},
    {"closed_form_us", &Figures::closed_form_us},
    {"against_best", &Figures::against_best},
    {"bound_us",
     &Figures::bound_us,
     {},
     {.place = 3,
      .heading = "bound",
      .is_time = true,
      .in_summary = false,
      .legend = "The longest of the upload alone, the download alone and the kernel alone."}},
    {"bound_efficiency",
     &Figures::bound_efficiency,
     {},
     {.place = 1,
      .heading = "of bound",
      .legend = "bound / time, the column bound_efficiency. At 1 no schedule can do better."}},
    {"gpu_uuid", {}, cells::of<&RunInfo::gpu_uuid>},
    {"pci_address", {}, cells::of<&RunInfo::pci_address>},
    {"gpu_numa_node", {}, cells::of<&RunInfo::gpu_numa_node>},
    {"link_generation", {}, cells::of<&RunInfo::link_generation>},
    {"link_width", {}, cells::of<&RunInfo::link_width>},
    {"cpu_cores", &Figures::cpu_cores},
    {"compute_speed", &Figures::compute_speed},
    {"overlap_note",
     {},
     cells::of<&Figures::overlap_note>,
     {.place = 5,
      .heading = "overlap",
      .legend = "\"in kernel\": the kernel reads and writes host memory itself, so there are no "
                "copies to overlap it with.",
      .width = 9}},
    {"kernel_times_us", {}, cells::of<&Figures::kernel_times_us>},
    {"wall_us", &Figures::wall_us},
    {"core_slowdown", &Figures::core_slowdown},
});

struct Counter {
  const char* name;
  Figures::Number Figures::* member;
};

// The columns that are figures. Google Benchmark gets them as counters, for its JSON.
inline constexpr auto counters = [] {
  constexpr auto is_figure = [](const Column& column) { return column.figure != nullptr; };
  std::array<Counter, std::ranges::count_if(columns, is_figure)> figures{};
  std::size_t count = 0;
  for (const Column& column : columns) {
    if (is_figure(column)) figures.at(count++) = {column.name, column.figure};
  }
  return figures;
}();

}  // namespace streamlap
