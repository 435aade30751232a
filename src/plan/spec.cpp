#include "streamlap/spec.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "streamlap/detail/plan/schedules.hpp"

namespace streamlap {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string_view wrong_memory(const ScheduleRow& row, Memory memory) {
  if (std::ranges::find(row.memories, memory) != row.memories.end()) return {};
  if (row.maps) return "this schedule needs mapped or staged memory";
  if (row.memories.front() == Memory::staged) return "this schedule needs staged memory";
  return row.replays ? "this schedule needs pinned memory"
                     : "this schedule needs pinned or staged memory";
}

}  // namespace

std::string_view name_of(Schedule schedule) { return row_of(schedule).name; }

std::string_view name_of(Memory memory) {
  constexpr std::array names{"pinned", "pageable", "mapped", "registered", "staged"};
  return names.at(static_cast<std::size_t>(memory));
}

std::string describe(const PlanSpec& spec) {
  constexpr std::array chunk_nouns{"chunk", "falling chunk", "rising chunk", "peaked chunk"};
  const ScheduleRow& row = row_of(spec.schedule);
  std::string text(row.name);
  if (!starts_pinned(spec.memory)) text += fmt::format(" ({})", name_of(spec.memory));
  if (spec.replay && !row.replays) text += " as a graph";
  text += fmt::format(", {}, {}", counted(spec.streams, "stream"),
                      counted(spec.chunks, chunk_nouns.at(static_cast<std::size_t>(spec.taper))));
  if (spec.download_gbps > 0) text += fmt::format(", down at {:.3g} GB/s", spec.download_gbps);
  return text;
}

std::string_view unsuitable(const Shape& shape, const PlanSpec& spec) {
  const ScheduleRow& row = row_of(spec.schedule);
  if (spec.replay || row.replays) {
    if (shape.waits_on_host) return "a launch that makes the host wait cannot be captured";
    if (has_role(shape, Role::packed)) return "a graph cannot copy a length that changes";
    if (!starts_pinned(spec.memory)) return "a graph needs pinned memory";
  }
  if (row.maps && !shape.mappable) return "this workload does not take mapped memory";
  return wrong_memory(row, spec.memory);
}

}  // namespace streamlap
