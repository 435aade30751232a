#include "streamlap/detail/measure/intervals.hpp"

#include <algorithm>
#include <initializer_list>
#include <utility>

namespace streamlap {
namespace {

// In whole nanoseconds, so that differences of unions are exact.
std::uint64_t union_ns(std::span<const Activity> trace, std::initializer_list<ActivityKind> kinds) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> intervals;
  for (const Activity& activity : trace) {
    if (std::ranges::count(kinds, activity.kind) != 0)
      intervals.emplace_back(activity.start_ns, activity.end_ns);
  }
  std::ranges::sort(intervals);
  std::uint64_t total = 0;
  std::uint64_t covered_to = 0;
  for (const auto& [start, end] : intervals) {
    total += std::max(end, covered_to) - std::max(start, covered_to);
    covered_to = std::max(covered_to, end);
  }
  return total;
}

Microseconds from_ns(std::uint64_t nanoseconds) {
  return std::chrono::duration<double, std::nano>(nanoseconds);
}

std::optional<double> share(std::uint64_t part, std::uint64_t whole) {
  if (whole == 0) return std::nullopt;
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

Overlap overlap_of(std::span<const Activity> trace) {
  using enum ActivityKind;
  const std::uint64_t up = union_ns(trace, {h2d});
  const std::uint64_t kernels = union_ns(trace, {kernel});
  const std::uint64_t down = union_ns(trace, {d2h});
  const std::uint64_t copies = union_ns(trace, {h2d, d2h});
  const std::uint64_t all = union_ns(trace, {h2d, kernel, d2h});
  const std::uint64_t both = kernels + copies - all;
  const std::uint64_t sum = up + kernels + down;
  return {.busy = {from_ns(up), from_ns(kernels), from_ns(down)},
          .busy_union = from_ns(all),
          .copy_compute = from_ns(both),
          .compute_overlap = share(both, std::min(kernels, copies)),
          .overlap = share(sum - all, sum - std::max({up, kernels, down}))};
}

}  // namespace streamlap
