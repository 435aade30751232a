#include "streamlap/detail/results/csv.hpp"

#include <fmt/format.h>

#include "streamlap/detail/results/columns.hpp"

namespace streamlap {
namespace {

std::string field(std::string text) {
  // A spreadsheet would run a cell that begins so as a formula.
  if (text.find_first_of("=+-@\t\r") == 0) text.insert(text.begin(), '\'');
  if (text.find_first_of(",;\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char character : text) quoted.append(character == '"' ? 2 : 1, character);
  return quoted + '"';
}

std::string field(std::monostate /*empty*/) { return ""; }
std::string field(std::int64_t count) { return fmt::to_string(count); }
std::string field(double number) { return fmt::to_string(number); }

std::string record(const auto& field_of) {
  std::string text;
  for (const Column& column : columns) text += field_of(column) + ',';
  text.pop_back();
  return text + "\r\n";
}

}  // namespace

std::string csv_header() {
  return record([](const Column& column) { return std::string(column.name); });
}

std::string csv_line(const Row& row, const RunInfo& run) {
  return record([&](const Column& column) {
    return std::visit([](const auto& value) { return field(value); }, column.cell(row, run));
  });
}

}  // namespace streamlap
