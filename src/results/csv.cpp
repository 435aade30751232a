#include "streamlap/detail/results/csv.hpp"

#include <algorithm>
#include <map>
#include <string_view>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamlap {
namespace {

constexpr int csv_schema = 1;

// Released files have this order. New columns go at the end.
constexpr std::array columns{"name",
                             "iterations",
                             "real_time",
                             "cpu_time",
                             "time_unit",
                             "bytes_per_second",
                             "items_per_second",
                             "label",
                             "error_occurred",
                             "error_message",
                             "family",
                             "workload",
                             "variant",
                             "dtype",
                             "schedule",
                             "memory",
                             "size",
                             "streams",
                             "chunks",
                             "repetition",
                             "bytes_h2d",
                             "bytes_d2h",
                             "skipped",
                             "event_us",
                             "link_floor_us",
                             "kernel_alone_us",
                             "floor_us",
                             "efficiency",
                             "serial_us",
                             "speedup",
                             "h2d_busy_us",
                             "kernel_busy_us",
                             "d2h_busy_us",
                             "copy_compute_us",
                             "compute_overlap",
                             "overlap",
                             "limit",
                             "verified",
                             "predicted_us",
                             "registers",
                             "shared_static_bytes",
                             "shared_dynamic_bytes",
                             "occupancy",
                             "timer_error_us",
                             "warnings",
                             "run_id",
                             "started",
                             "host",
                             "gpu",
                             "driver",
                             "cuda",
                             "commit",
                             "schema",
                             "closed_form_us",
                             "against_best",
                             "bound_us",
                             "bound_efficiency",
                             "gpu_uuid",
                             "pci_address",
                             "gpu_numa_node",
                             "link_generation",
                             "link_width"};

std::string text(std::string value) {
  // A spreadsheet would run a cell that begins so as a formula.
  if (value.find_first_of("=+-@\t\r") == 0) value.insert(value.begin(), '\'');
  if (value.find_first_of(",;\"\r\n") == std::string::npos) return value;
  std::string quoted = "\"";
  for (const char character : value) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

template <class T>
std::string number(const std::optional<T>& value) {
  return value ? fmt::to_string(*value) : "";
}

std::string line(const auto& cells) { return fmt::format("{}\r\n", fmt::join(cells, ",")); }

}  // namespace

std::string csv_header() { return line(columns); }

std::string csv_line(const Row& row, const RunInfo& run) {
  const CaseId& id = row.id;
  std::map<std::string_view, std::string> cells{
      {"name", text(id.name() + (row.aggregate.empty() ? "" : "_" + row.aggregate))},
      {"iterations", number(row.iterations)},
      {"real_time", number(row.real_us)},
      {"cpu_time", number(row.cpu_us)},
      {"time_unit", "us"},
      {"label", text(row.figures.label)},
      {"error_occurred", row.error.empty() ? "false" : "true"},
      {"error_message", text(row.error)},
      {"family", text(id.family)},
      {"workload", text(id.workload)},
      {"variant", text(id.variant)},
      {"dtype", text(id.dtype)},
      {"schedule", text(id.schedule)},
      {"memory", text(id.memory)},
      {"size", number(id.size)},
      {"streams", number(id.streams)},
      {"chunks", number(id.chunks)},
      {"repetition", number(row.repetition)},
      {"skipped", text(row.skipped)},
      {"limit", row.figures.limit},
      {"warnings", text(fmt::format("{}", fmt::join(row.figures.warnings, "; ")))},
      {"run_id", text(run.run_id)},
      {"started", run.started},
      {"host", text(run.host)},
      {"gpu", text(run.gpu)},
      {"driver", text(run.driver)},
      {"cuda", run.cuda},
      {"commit", text(run.commit)},
      {"gpu_uuid", text(run.gpu_uuid)},
      {"pci_address", text(run.pci_address)},
      {"gpu_numa_node", number(run.gpu_numa_node)},
      {"link_generation", number(run.link_generation)},
      {"link_width", number(run.link_width)},
      {"schema", fmt::to_string(csv_schema)}};
  for (const auto& [name, member] : counters) {
    if (row.figures.*member) cells[name] = number(row.figures.*member);
  }
  cells["verified"] = row.figures.verified == 1 ? "true" : "";

  std::vector<std::string> ordered(columns.size());
  std::ranges::transform(columns, ordered.begin(), [&](const char* name) { return cells[name]; });
  return line(ordered);
}

}  // namespace streamlap
