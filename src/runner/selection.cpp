#include "streamlap/detail/runner/selection.hpp"

#include <regex>
#include <set>

#include <fmt/format.h>

#include "streamlap/errors.hpp"

namespace streamlap {
namespace {

// The standard library compiles a pattern by recursion, and a huge one would overflow the stack.
constexpr std::size_t longest_filter = 8192;

bool is_default(const std::string& pattern) {
  return pattern.empty() || pattern == "all" || pattern == ".";
}

std::regex compile(const std::string& pattern) try {
  if (pattern.size() > longest_filter) {
    throw UsageError(fmt::format("the filter is longer than {} characters", longest_filter));
  }
  return std::regex(is_default(pattern) ? "." : pattern, std::regex::extended);
} catch (const std::regex_error& error) {
  throw UsageError(
      fmt::format("the filter '{}' is not a regular expression: {}", pattern, error.what()));
}

}  // namespace

std::vector<Case> select_cases(std::vector<Case> cases, const std::string& filter) {
  const bool negated = filter.starts_with('-');
  const std::regex pattern = compile(filter.substr(negated ? 1 : 0));
  std::set<std::string> seen;
  std::erase_if(cases, [&](const Case& candidate) {
    if (candidate.on_request && (negated || is_default(filter))) return true;
    const std::string name = candidate.id.name();
    const bool matches =
        std::regex_search(name, pattern) || std::regex_search(name + "/manual_time", pattern);
    return matches == negated || !seen.insert(name).second;
  });
  if (cases.empty()) {
    throw UsageError(
        fmt::format("the filter '{}' matches no case; --benchmark_list_tests names them, and "
                    "--sweep full has more",
                    filter));
  }
  return cases;
}

}  // namespace streamlap
