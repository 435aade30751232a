#include "streamlap/detail/results/console.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "streamlap/detail/support/sampling.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t indent = 12;

std::string ratio(Figures::Number value) { return value ? fmt::format("{:.2f}", *value) : ""; }

std::string problem_of(const CaseId& id) {
  std::string text = id.workload + "/" + id.variant;
  if (!id.dtype.empty()) text += "/" + id.dtype;
  return id.size ? text + " " + format_count(*id.size) : text;
}

bool is_pipeline(const CaseId& id) { return id.family == "pipeline"; }

std::string group_of(const CaseId& id) {
  if (!is_pipeline(id)) return id.family + "/" + id.workload;
  return fmt::format("pipeline/{} {}", problem_of(id), fmt::join(id.axes, " "));
}

// What the group's heading does not say.
std::string detail_of(CaseId id) {
  if (is_pipeline(id)) {
    return CaseId{
        .schedule = id.schedule, .memory = id.memory, .streams = id.streams, .chunks = id.chunks}
        .name();
  }
  id.family = id.workload = "";
  std::erase_if(id.axes, [](const std::string& axis) { return axis.starts_with("shape:"); });
  if (id.size) id.axes.insert(id.axes.begin(), format_count(*id.size));
  id.size.reset();
  return id.name();
}

// Continues on indented lines where it would pass the console's width.
std::string fitted(std::string text) {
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

}  // namespace

std::string ConsoleTable::time(std::optional<double> microseconds) const {
  if (!microseconds) return "";
  if (style_.time_unit.empty()) return format_duration(Microseconds(*microseconds));
  const Microseconds unit = parse_duration("1" + style_.time_unit);
  return fmt::format("{:.4g} {}", *microseconds / unit.count(), style_.time_unit);
}

std::string ConsoleTable::heading(const RunInfo& run) const {
  return fitted(fmt::format("{}, driver {}, CUDA {}, {}: {} cases", run.gpu, run.driver, run.cuda,
                            run.started, cases_));
}

std::string ConsoleTable::lines(const Row& row) {
  constexpr std::string_view layout = "{:>11} {:<47} {:>10} {:>10} {:>10} {:>8} {:>7} {:>7}  {}";
  std::string text;
  if (const std::string group = group_of(row.id); group != group_) {
    group_ = group;
    text += '\n' + fitted(group);
    text += fitted(fmt::format(layout, "", "", "time", "floor", "efficiency", "speed-up", "overlap",
                               "limit", ""));
  }
  std::vector<Row>& rows = rows_of_case_[row.id.name()];
  if (row.real_us && (row.aggregate.empty() || row.aggregate == "median")) {
    rows.push_back(row);
    if (is_pipeline(row.id) && std::ranges::count(problems_, problem_of(row.id)) == 0) {
      problems_.push_back(problem_of(row.id));
    }
  }

  const std::string progress = fmt::format("[{}/{}]", rows_of_case_.size(), cases_);
  const std::string detail = detail_of(row.id) + (row.aggregate.empty() ? "" : " " + row.aggregate);
  if (!row.error.empty()) {
    const std::string failure =
        fitted(fmt::format("{:>11} {} FAILED: {}", progress, detail, row.error));
    return text + (style_.colour ? "\x1b[31m" + failure + "\x1b[0m" : failure);
  }
  if (!row.skipped.empty())
    return text + fitted(fmt::format("{:>11} {} skipped: {}", progress, detail, row.skipped));

  const Figures& figures = row.figures;
  text +=
      fitted(fmt::format(layout, progress, detail, time(row.real_us), time(figures.floor_us),
                         ratio(figures.efficiency), ratio(figures.speedup), ratio(figures.overlap),
                         figures.limit, figures.warnings.empty() ? "" : "!"));
  if (!figures.label.empty() && row.aggregate.empty())
    text += fitted(std::string(indent + 2, ' ') + figures.label);
  return text;
}

std::string ConsoleTable::summary() const {
  constexpr std::string_view layout = "{:<38} {:<40} {:>10} {:>8} {:>10} {:>7}";
  if (problems_.empty()) return "";
  std::map<std::string, Row> fastest;
  for (const auto& [name, rows] : rows_of_case_) {
    if (rows.empty() || !is_pipeline(rows.front().id)) continue;
    const Row middle = median(rows, &Row::real_us);
    Row& best = fastest.try_emplace(problem_of(middle.id), middle).first->second;
    if (middle.real_us < best.real_us) best = middle;
  }
  std::string text = '\n' + fitted(fmt::format(layout, "Best case for", "", "time", "speed-up",
                                               "efficiency", "limit"));
  for (const std::string& problem : problems_) {
    const Row& best = fastest.at(problem);
    text += fitted(fmt::format(layout, problem, detail_of(best.id), time(best.real_us),
                               ratio(best.figures.speedup), ratio(best.figures.efficiency),
                               best.figures.limit));
  }
  return text;
}

}  // namespace streamlap
