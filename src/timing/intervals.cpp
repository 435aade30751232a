#include "streamlap/detail/timing/intervals.hpp"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "streamlap/detail/plan/schedules.hpp"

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

Trace with_movers_as_copies(Trace trace) {
  const auto is = [](const Activity& activity, const std::string& kernel) {
    return activity.name.find("::" + kernel + "(streamlap::") != std::string::npos;
  };
  for (Activity& activity : trace) {
    const bool up = is(activity, "upload_kernel");
    if (!up && !is(activity, "download_kernel")) continue;
    activity.kind = up ? ActivityKind::h2d : ActivityKind::d2h;
    activity.name = up ? "Memcpy HtoD (Pinned -> Device) by a kernel"
                       : "Memcpy DtoH (Device -> Pinned) by a kernel";
  }
  return trace;
}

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

std::string_view limit_of(const Plan& plan, const Overlap& traced, const Floors& floors,
                          Microseconds time) {
  const bool from_pinned = starts_pinned(plan.spec.memory);
  BusyTimes busy = traced.busy;
  if (row_of(plan.spec.schedule).maps && floors.link > floors.kernel) {
    // A kernel on host memory is also the copy, and spends its time waiting for the link.
    Microseconds& longer = bytes_up(plan.shape) >= bytes_down(plan.shape) ? busy.h2d : busy.d2h;
    longer += std::exchange(busy.kernel, floors.kernel);
  }
  if (plan.spec.memory == Memory::staged) {
    // A kernel that carries slots also waits for the host, with PCIe idle.
    busy.h2d = std::min(busy.h2d, floors.link);
    busy.d2h = std::min(busy.d2h, floors.link);
  }
  return limit_of(busy, time, !from_pinned || plan.shape.waits_on_host, traced.busy_union);
}

}  // namespace streamlap
