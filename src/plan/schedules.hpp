#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap {

class PlanBuilder;

// How a schedule uses `PlanSpec::streams`.
enum class StreamUse : std::uint8_t {
  one,       // and one chunk, unless memory forces more
  by_chunk,  // chunks take them in turn
  by_stage,  // upload, download, and the rest for kernels
};

// All that the rest of the project knows of a schedule.
struct ScheduleRow {
  Schedule schedule;
  std::string_view name;
  void (*build)(PlanBuilder&, const PlanSpec&) = nullptr;
  std::vector<Memory> memories;
  StreamUse streams = StreamUse::by_chunk;
  Mover uploads = Mover::usual;
  Mover downloads = Mover::usual;
  bool tapers = false;
  bool replays = false;
  bool maps = false;  // kernels work on host memory
  // The chunk counts that the adviser considers, and those that the default suite
  // measures beside its textbook rows.
  std::vector<std::size_t> advised_chunks;
  std::vector<std::size_t> suite_chunks;
};

std::span<const ScheduleRow> schedule_table();

// Throws `std::invalid_argument` for a value that is no schedule.
const ScheduleRow& row_of(Schedule schedule);

}  // namespace streamlap
