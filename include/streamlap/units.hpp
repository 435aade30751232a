#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <string_view>

// The parsers throw `UsageError`, quoting the text.
namespace streamlap {

using Microseconds = std::chrono::duration<double, std::micro>;

inline constexpr std::size_t kibi = std::size_t{1} << 10U;
inline constexpr std::size_t mebi = std::size_t{1} << 20U;
inline constexpr std::size_t gibi = std::size_t{1} << 30U;

// A whole number from 1 to 2^50, such as "4096" or "64Mi".
std::size_t parse_count(std::string_view text);
// From 0 to 1 PiB, with a unit: "512MiB", "256Mi", "1.5 GB".
std::size_t parse_bytes(std::string_view text);
// From 0 to a million seconds, with a unit: "0.3ms", "20us".
Microseconds parse_duration(std::string_view text);

std::string format_count(std::size_t count);
std::string format_bytes(std::size_t bytes);
std::string format_duration(Microseconds duration);

}  // namespace streamlap
