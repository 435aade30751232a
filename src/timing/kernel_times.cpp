#include "streamlap/detail/timing/kernel_times.hpp"

#include <algorithm>
#include <map>
#include <string_view>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace streamlap {
namespace {

struct KernelTotal {
  std::string_view name;
  Microseconds time{};
  std::size_t launches = 0;
};

// Without the return type, the namespaces, the template arguments and the parameters.
std::string bare_name(std::string_view demangled) {
  std::string name;
  int depth = 0;
  for (const char letter : demangled) {
    if (letter == '<' || letter == '(') ++depth;
    if (depth == 0) name += letter;
    if (letter == '>' || letter == ')') --depth;
  }
  return name.substr(name.find_last_of(": ") + 1);
}

}  // namespace

std::string kernel_times(std::span<const Activity> trace) {
  std::vector<KernelTotal> totals;
  for (const Activity& activity : trace) {
    if (activity.kind != ActivityKind::kernel) continue;
    const auto known = std::ranges::find(totals, activity.name, &KernelTotal::name);
    KernelTotal& total =
        known == totals.end() ? totals.emplace_back(KernelTotal{activity.name}) : *known;
    total.time += activity.length();
    ++total.launches;
  }
  if (totals.size() == 1 && totals.front().launches == 1) return "";

  std::map<std::string, int> namesakes;
  std::vector<std::string> parts;
  for (const auto& [name, time, launches] : totals) {
    std::string& part = parts.emplace_back(bare_name(name));
    if (const int number = ++namesakes[part]; number > 1) part += fmt::format("#{}", number);
    part += fmt::format(" {:.1f}", time.count());
    if (launches > 1) part += fmt::format(" ({} launches)", launches);
  }
  return fmt::format("{}", fmt::join(parts, "; "));
}

}  // namespace streamlap
