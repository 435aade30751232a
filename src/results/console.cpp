#include "streamlap/detail/results/console.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "streamlap/detail/results/columns.hpp"
#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t progress_width = 11;
constexpr std::size_t detail_width = 44;

// Such as "vector_sum/plain 64 Mi".
std::string problem_of(const CaseId& id) {
  return CaseId{.workload = id.workload, .variant = id.variant, .dtype = id.dtype}.name() +
         (id.size ? " " + format_count(*id.size) : "");
}

// Such as "depth/pinned/streams:4/chunks:16".
std::string plan_name(const CaseId& id) {
  return CaseId{
      .schedule = id.schedule, .memory = id.memory, .streams = id.streams, .chunks = id.chunks}
      .name();
}

bool is_pipeline(const CaseId& id) { return id.family == "pipeline"; }

std::string group_of(const CaseId& id) {
  if (!is_pipeline(id)) return id.family + "/" + id.workload;
  return fmt::format("pipeline/{} {}", problem_of(id), fmt::join(id.axes, " "));
}

// What the group's heading does not say.
std::string detail_of(CaseId id) {
  if (is_pipeline(id)) return plan_name(id);
  id.family = id.workload = "";
  const auto is_shape = [](const std::string& axis) { return axis.starts_with("shape:"); };
  if (id.size && std::ranges::none_of(id.axes, is_shape))
    id.axes.insert(id.axes.begin(), format_count(*id.size));
  id.size.reset();
  return id.name();
}

// Continues on indented lines where it would pass the console's width.
std::string fitted(std::string text, std::size_t indent = progress_width + 1) {
  std::string lines;
  text.erase(text.find_last_not_of(' ') + 1);
  while (text.size() > console_width) {
    const std::size_t space = text.rfind(' ', console_width);
    const bool between_words = space != std::string::npos && space > indent;
    const std::size_t cut = between_words ? space : console_width;
    lines += text.substr(0, cut) + '\n';
    text = std::string(indent, ' ') + text.substr(between_words ? cut + 1 : cut);
  }
  return lines + text + '\n';
}

bool has_value(const Column& column, const Row& row) {
  return !std::holds_alternative<std::monostate>(column.cell(row, {}));
}

// From left to right.
std::vector<const Column*> columns_for(const Row& row, bool brief = false) {
  std::map<int, const Column*> places;
  for (const Column& column : columns) {
    const int place = column.display.place;
    if (place == 0 || (brief && !column.display.in_summary)) continue;
    if (!places.contains(place) || has_value(column, row)) places[place] = &column;
  }
  std::vector<const Column*> shown;
  shown.reserve(places.size());
  for (const auto& [place, column] : places) shown.push_back(column);
  return shown;
}

std::string aligned(const Column& column, std::string_view text) {
  constexpr std::size_t time_width = 10;
  const std::size_t width = std::max(column.display.is_time ? time_width : column.display.width,
                                     std::string_view(column.display.heading).size());
  return fmt::format(" {:>{}}", text, width);
}

std::string headings(const Row& row, bool brief = false) {
  std::string text;
  for (const Column* column : columns_for(row, brief))
    text += aligned(*column, column->display.heading);
  return text;
}

std::string text_of(const Column& column, const Row& row, const std::string& time_unit) {
  const Cell cell = column.cell(row, {});
  if (const auto* text = std::get_if<std::string>(&cell)) return *text;
  if (const auto* count = std::get_if<std::int64_t>(&cell)) return fmt::to_string(*count);
  const auto* number = std::get_if<double>(&cell);
  if (number == nullptr) return "";
  if (!column.display.is_time) return fmt::format("{:.2f}", *number);
  if (time_unit.empty()) return format_duration(Microseconds(*number));
  return fmt::format("{:.4g} {}", *number / parse_duration("1" + time_unit).count(), time_unit);
}

}  // namespace

std::string ConsoleTable::heading(const RunInfo& run) const {
  return fitted(fmt::format("{}, driver {}, CUDA {}, {}: {} cases", run.gpu, run.driver, run.cuda,
                            run.started, cases_));
}

std::string ConsoleTable::figures(const Row& row, bool brief) const {
  std::string text;
  for (const Column* column : columns_for(row, brief))
    text += aligned(*column, text_of(*column, row, style_.time_unit));
  return text;
}

std::string ConsoleTable::lines(const Row& row) {
  std::string text;
  if (const std::string group = group_of(row.id); group != group_) {
    group_ = group;
    headings_.clear();
    text += '\n' + fitted(group);
  }
  const auto [entry, is_new] = rows_of_case_.try_emplace(row.id.name());
  if (is_new) case_names_.push_back(entry->first);
  const std::string progress =
      fmt::format("{:>{}}", fmt::format("[{}/{}]", rows_of_case_.size(), cases_), progress_width);
  const std::string detail = detail_of(row.id) + (row.aggregate.empty() ? "" : " " + row.aggregate);

  if (!row.error.empty()) {
    failed_cases_.insert(entry->first);
    const std::string failure =
        fitted(fmt::format("{} {} FAILED: {}", progress, detail, row.error));
    return text + (style_.colour ? "\x1b[31m" + failure + "\x1b[0m" : failure);
  }
  if (!row.skipped.empty())
    return text + fitted(fmt::format("{} {} skipped: {}", progress, detail, row.skipped));

  if (row.real_us && (row.aggregate.empty() || row.aggregate == "median"))
    entry->second.push_back(row);
  for (const Column* column : columns_for(row)) {
    if (has_value(*column, row)) columns_with_values_.insert(column->name);
  }
  const bool warned = !row.figures.warnings.empty();
  any_warned_ |= warned;

  if (const std::string needed = headings(row); needed != headings_) {
    headings_ = needed;
    text += fitted(std::string(progress_width + 1 + detail_width, ' ') + headings_);
  }
  text += fitted(fmt::format("{} {:<{}}{} {}", progress, detail, detail_width, figures(row),
                             warned ? "!" : ""));
  if (!row.aggregate.empty()) return text;
  const std::string indent(progress_width + 3, ' ');
  if (!row.figures.label.empty()) text += fitted(indent + row.figures.label, indent.size());
  if (!row.figures.kernel_times_us.empty())
    text += fitted(indent + "kernels, in us: " + row.figures.kernel_times_us, indent.size());
  return text;
}

std::string ConsoleTable::summary() const {
  std::vector<Row> rows;
  for (const std::string& name : case_names_) {
    const std::vector<Row>& repetitions = rows_of_case_.at(name);
    if (!repetitions.empty() && !failed_cases_.contains(name))
      rows.push_back(median(repetitions, &Row::real_us));
  }
  return best_cases(rows) + legend();
}

std::string ConsoleTable::best_cases(const std::vector<Row>& rows) const {
  std::vector<Row> fastest;
  for (const Row& row : rows) {
    if (!is_pipeline(row.id)) continue;
    const auto known = std::ranges::find(fastest, group_of(row.id),
                                         [](const Row& best) { return group_of(best.id); });
    if (known == fastest.end()) {
      fastest.push_back(row);
    } else if (row.real_us < known->real_us) {
      *known = row;
    }
  }
  if (fastest.empty()) return "";

  constexpr std::string_view title = "Best case for";
  std::size_t problem_width = title.size();
  std::size_t plan_width = 0;
  for (const Row& best : fastest) {
    problem_width = std::max(problem_width, problem_of(best.id).size());
    plan_width = std::max(plan_width, plan_name(best.id).size());
  }
  const auto line = [&](std::string_view problem, std::string_view plan, std::string_view rest) {
    return fitted(fmt::format("{:<{}} {:<{}}{}", problem, problem_width, plan, plan_width, rest));
  };
  std::string text = '\n' + line(title, "", headings(fastest.front(), true));
  for (const Row& best : fastest)
    text += line(problem_of(best.id), plan_name(best.id), figures(best, true));
  return text +
         "For what to do on this machine, give the run's CSV to: streamlap report --advice\n";
}

std::string ConsoleTable::legend() const {
  std::vector<Column> explained;
  // In each place, the column that is preferred comes first.
  for (const Column& column : columns) {
    if (*column.display.legend != '\0' && columns_with_values_.contains(column.name))
      explained.insert(explained.begin(), column);
  }
  std::ranges::stable_sort(explained, {},
                           [](const Column& column) { return column.display.place; });

  const auto entry = [](std::string_view term, std::string_view meaning) {
    return fitted(fmt::format("  {:<12}{}", term, meaning), 14);
  };
  std::string text;
  for (const Column& column : explained)
    text += entry(column.display.heading, column.display.legend);
  if (any_warned_)
    text += entry("!", "Something distorts the row; see the warnings on standard error.");
  return text.empty() ? "" : "\nLegend\n" + text;
}

}  // namespace streamlap
