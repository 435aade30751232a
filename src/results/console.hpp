#pragma once

#include <cstddef>
#include <map>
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
  // The fastest pipeline for each problem.
  [[nodiscard]] std::string summary() const;

 private:
  [[nodiscard]] std::string time(std::optional<double> microseconds) const;

  std::size_t cases_;
  ConsoleStyle style_;
  std::string group_;
  std::vector<std::string> problems_;
  std::map<std::string, std::vector<Row>> rows_of_case_;
};

}  // namespace streamlap
