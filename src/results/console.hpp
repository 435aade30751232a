#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "streamlap/detail/results/row.hpp"
#include "streamlap/options.hpp"

namespace streamlap {

inline constexpr std::size_t console_width = 120;

// Rows are grouped under their problem, since whole names would leave no room for figures.
class ConsoleTable {
 public:
  ConsoleTable(std::size_t cases, ConsoleStyle style) : cases_(cases), style_(std::move(style)) {}

  [[nodiscard]] std::string heading(const RunInfo& run) const;
  std::string lines(const Row& row);
  // The fastest pipeline for each problem, and the legend.
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] std::string figures(const Row& row, bool brief = false) const;
  [[nodiscard]] std::string best_cases(const std::vector<Row>& rows) const;
  [[nodiscard]] std::string legend() const;

  std::size_t cases_;
  ConsoleStyle style_;
  std::string group_;
  std::string headings_;  // the last that were printed
  std::set<std::string> columns_with_values_;
  bool any_warned_ = false;
  std::vector<std::string> case_names_;  // in the order of their first rows
  std::set<std::string> failed_cases_;   // which are never the best
  std::map<std::string, std::vector<Row>> rows_of_case_;
};

}  // namespace streamlap
