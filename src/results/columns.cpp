#include "streamlap/detail/results/columns.hpp"

#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamlap {

Cell Column::cell(const Row& row, const RunInfo& run) const {
  const Cell value = read != nullptr ? read(row, run) : cells::from(row.figures.*figure);
  const double* number = std::get_if<double>(&value);
  return number != nullptr && !std::isfinite(*number) ? Cell() : value;
}

namespace cells {

Cell name(const Row& row, const RunInfo& /*run*/) {
  return row.id.name() + (row.aggregate.empty() ? "" : "_" + row.aggregate);
}

Cell time_unit(const Row& /*row*/, const RunInfo& /*run*/) { return "us"; }

Cell error_occurred(const Row& row, const RunInfo& /*run*/) {
  return row.error.empty() ? "false" : "true";
}

// What ran, or else what was asked for.
Cell streams(const Row& row, const RunInfo& /*run*/) {
  return row.figures.streams ? from(row.figures.streams) : from(row.id.streams);
}

Cell chunks(const Row& row, const RunInfo& /*run*/) {
  return row.figures.chunks ? from(row.figures.chunks) : from(row.id.chunks);
}

Cell verified(const Row& row, const RunInfo& /*run*/) {
  return row.figures.verified == 1 ? "true" : Cell();
}

Cell warnings(const Row& row, const RunInfo& /*run*/) {
  return from(fmt::format("{}", fmt::join(row.figures.warnings, "; ")));
}

Cell schema(const Row& /*row*/, const RunInfo& /*run*/) { return std::int64_t{1}; }

}  // namespace cells
}  // namespace streamlap
