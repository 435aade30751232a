#include "streamlap/units.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

using Units = std::map<std::string_view, double>;

constexpr double largest_count = 0x1p50;
constexpr double longest_us = 1e12;

[[noreturn]] void refuse(std::string_view text, std::string_view fault) {
  throw UsageError(fmt::format("'{}' {}", text, fault));
}

double parse_quantity(std::string_view text, const Units& units, std::string_view examples,
                      double largest) {
  double number = 0;
  const char* end = std::to_address(text.end());
  const auto [rest, error] = std::from_chars(std::to_address(text.begin()), end, number);
  if (error != std::errc{} || !std::isfinite(number)) refuse(text, "is not a number");
  if (number < 0) refuse(text, "is negative");

  const std::string_view unit(std::find_if(rest, end, [](char c) { return c != ' '; }), end);
  const auto known = units.find(unit);
  if (known == units.end() && (!unit.empty() || number != 0)) {
    refuse(text, fmt::format("{}: use {}", unit.empty() ? "has no unit" : "has an unknown unit",
                             examples));
  }
  const double quantity = number == 0 ? 0 : number * known->second;
  if (quantity > largest) refuse(text, "is too large");
  return quantity;
}

}  // namespace

std::size_t parse_count(std::string_view text) {
  const Units units{{"", 1}, {"Ki", 0x1p10}, {"Mi", 0x1p20}, {"Gi", 0x1p30}, {"Ti", 0x1p40}};
  const double count = parse_quantity(text, units, "Ki, Mi, Gi or none", largest_count);
  if (count < 1 || count != std::floor(count)) refuse(text, "is not a whole number from 1 up");
  return static_cast<std::size_t>(count);
}

std::size_t parse_bytes(std::string_view text) {
  const Units units{{"B", 1},        {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30},
                    {"TiB", 0x1p40}, {"Ki", 0x1p10},  {"Mi", 0x1p20},  {"Gi", 0x1p30},
                    {"Ti", 0x1p40},  {"kB", 1e3},     {"KB", 1e3},     {"MB", 1e6},
                    {"GB", 1e9},     {"TB", 1e12}};
  return static_cast<std::size_t>(
      std::ceil(parse_quantity(text, units, "B, KiB, MiB, GiB, kB, MB or GB", largest_count)));
}

Microseconds parse_duration(std::string_view text) {
  const Units units{{"ns", 1e-3},   {"us", 1},   {"\u00B5s", 1},
                    {"\u03BCs", 1}, {"ms", 1e3}, {"s", 1e6}};
  return Microseconds(parse_quantity(text, units, "ns, us, ms or s", longest_us));
}

std::string format_count(std::size_t count) {
  constexpr std::array suffixes{"", "Ki", "Mi", "Gi"};
  std::size_t power = 0;
  for (; count != 0 && count % kibi == 0 && power + 1 < suffixes.size(); ++power) count /= kibi;
  return fmt::format("{}{}", count, suffixes.at(power));
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  auto scaled = static_cast<double>(bytes);
  std::size_t power = 0;
  for (; scaled >= kibi && power + 1 < units.size(); ++power) scaled /= kibi;
  return fmt::format("{:.4g} {}", scaled, units.at(power));
}

std::string format_duration(Microseconds duration) {
  const double us = duration.count();
  if (std::abs(us) < 1) return fmt::format("{:.0f} ns", us * 1e3);
  if (std::abs(us) < 1e3) return fmt::format("{:.1f} us", us);
  return us < 1e6 ? fmt::format("{:.2f} ms", us / 1e3) : fmt::format("{:.2f} s", us / 1e6);
}

}  // namespace streamlap
