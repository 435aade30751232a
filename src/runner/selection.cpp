#include "streamlap/detail/runner/selection.hpp"

#include <algorithm>
#include <map>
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

// Google Benchmark writes how a case ran into its name. That depends on the other flags, so it is
// taken out of a pattern: `NAME/iterations:5/manual_time_mean` asks for `NAME/manual_time`.
std::string without_run_details(const std::string& pattern) {
  const std::regex details(
      R"((\\?/(iterations|min_time):[0-9.\\]+)*/manual_time(_(mean|median|stddev|cv))?)");
  return std::regex_replace(pattern, details, "/manual_time");
}

// The name that a pattern would be, were it copied whole from a CSV or JSON file.
std::string as_copied(const std::string& pattern) {
  return std::regex_replace(pattern, std::regex("(/manual_time|_mean|_median|_stddev)$"), "");
}

using Matcher = std::function<bool(const std::string&)>;

// A name matches itself, whatever its characters would mean in a regular expression.
Matcher matcher_for(const std::string& filter, const std::vector<Case>& cases) {
  if (is_default(filter)) return [](const std::string&) { return true; };
  if (filter.size() > longest_filter)
    throw UsageError(fmt::format("the filter is longer than {} characters", longest_filter));
  const std::string pattern = without_run_details(filter);
  const std::string copied = as_copied(pattern);
  std::regex expression;
  try {
    expression = std::regex(pattern, std::regex::extended);
  } catch (const std::regex_error& error) {
    if (std::ranges::none_of(cases, [&](const Case& each) { return each.id.name() == copied; })) {
      throw UsageError(
          fmt::format("the filter '{}' is not a regular expression: {}", filter, error.what()));
    }
  }
  return [expression, copied](const std::string& name) {
    return name == copied || std::regex_search(name, expression) ||
           std::regex_search(name + "/manual_time", expression);
  };
}

// Returns the new names. Cases of the default run come first, so that none is renamed for one that
// does not run.
std::set<std::string> rename_namesakes(std::vector<Case>& cases) {
  std::map<std::string, int> uses;
  std::set<std::string> renamed;
  for (const bool on_request : {false, true}) {
    for (Case& candidate : cases) {
      if (candidate.on_request != on_request) continue;
      for (int use = 0; (use = ++uses[candidate.id.name()]) > 1;) {
        candidate.id.axes.push_back(fmt::format("instance:{}", use));
        renamed.insert(candidate.id.name());
      }
    }
  }
  return renamed;
}

}  // namespace

std::vector<Case> select_cases(std::vector<Case> cases, const std::string& filter) {
  const std::set<std::string> renamed = rename_namesakes(cases);
  const bool negated = filter.starts_with('-');
  const Matcher matches = matcher_for(filter.substr(negated ? 1 : 0), cases);
  std::erase_if(cases, [&](const Case& candidate) {
    if (candidate.on_request && (negated || is_default(filter))) return true;
    return matches(candidate.id.name()) == negated;
  });
  for (const Case& selected : cases) {
    if (const std::string name = selected.id.name(); renamed.contains(name))
      warn(fmt::format("two cases have one name, so the later is called {}", name));
  }
  if (cases.empty()) {
    throw UsageError(
        fmt::format("the filter '{}' matches no case; --benchmark_list_tests names them, and "
                    "--sweep full has more",
                    filter));
  }
  return cases;
}

}  // namespace streamlap
