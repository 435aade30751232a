#include "streamlap/spec.hpp"

#include <array>

#include <fmt/format.h>

namespace streamlap {
namespace {

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::string_view name_of(Schedule schedule) {
  constexpr std::array names{"serial", "depth", "breadth",  "engines",
                             "taper",  "graph", "zero_copy"};
  return names.at(static_cast<std::size_t>(schedule));
}

std::string_view name_of(Memory memory) {
  constexpr std::array names{"pinned", "pageable", "mapped", "registered", "staged"};
  return names.at(static_cast<std::size_t>(memory));
}

std::string describe(const PlanSpec& spec) {
  constexpr std::array chunk_nouns{"chunk", "falling chunk", "rising chunk", "peaked chunk"};
  std::string text(name_of(spec.schedule));
  if (!starts_pinned(spec.memory)) text += fmt::format(" ({})", name_of(spec.memory));
  if (spec.replay && spec.schedule != Schedule::graph) text += " as a graph";
  return fmt::format("{}, {}, {}", text, counted(spec.streams, "stream"),
                     counted(spec.chunks, chunk_nouns.at(static_cast<std::size_t>(spec.taper))));
}

std::string_view unsuitable(const Shape& shape, const PlanSpec& spec) {
  if (spec.replay || spec.schedule == Schedule::graph) {
    if (shape.waits_on_host) return "a launch that makes the host wait cannot be captured";
    if (!starts_pinned(spec.memory)) return "a graph needs pinned memory";
  }
  if (spec.schedule == Schedule::zero_copy) {
    if (!shape.mappable) return "this workload does not take mapped memory";
    if (spec.memory != Memory::mapped) return "zero_copy needs mapped memory";
  }
  if (spec.memory == Memory::staged && spec.schedule != Schedule::depth &&
      spec.schedule != Schedule::serial) {
    return "staging gives each chunk to one thread and stream, which is the depth schedule";
  }
  return {};
}

}  // namespace streamlap
