#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "streamlap/shape.hpp"

namespace streamlap {

// Where chunks halve: towards the end, towards the start, or towards both.
enum class Taper : std::uint8_t { even, falling, rising, peaked };

struct Piece {
  std::size_t offset = 0;
  std::size_t count = 0;
};

// Consecutive pieces, none empty: `chunks` of them, or one an item if there are fewer items.
// They begin at multiples of `grain`, a power of two, as far as that leaves them in proportion.
std::vector<Piece> partition(std::size_t items, std::size_t chunks, Taper taper = Taper::even,
                             std::size_t grain = 1);

enum class Schedule : std::uint8_t { serial, depth, breadth, engines, taper, graph, zero_copy };
enum class Memory : std::uint8_t { pinned, pageable, mapped, registered, staged };

inline constexpr std::size_t most_streams = 32;
inline constexpr std::size_t most_chunks = std::size_t{1} << 17U;
// Upload, download and compute. An engine schedule computes on any further ones too.
inline constexpr std::size_t engine_streams = 3;

struct PlanSpec {
  Schedule schedule = Schedule::serial;
  Memory memory = Memory::pinned;
  std::size_t streams = 1;  // on each device
  std::size_t chunks = 1;
  std::size_t slots = 0;  // chunks resident on a device at once; 0 leaves it to the schedule
  std::size_t devices = 1;
  // The most memory to take on each device; 0 for no limit. Chunks shrink to fit it.
  std::size_t device_memory = 0;
  Taper taper = Taper::even;  // for `taper`, even means whichever end the traffic calls for
  bool replay = false;        // as a CUDA graph, which `graph` implies

  bool operator==(const PlanSpec&) const = default;
};

std::string_view name_of(Schedule schedule);
std::string_view name_of(Memory memory);
std::string describe(const PlanSpec& spec);

inline bool starts_pinned(Memory memory) {
  return memory == Memory::pinned || memory == Memory::mapped;
}
inline bool uses_engines(Schedule schedule) {
  return schedule == Schedule::engines || schedule == Schedule::taper ||
         schedule == Schedule::graph;
}

// Why this schedule and memory cannot run this workload; empty if they can.
std::string_view unsuitable(const Shape& shape, const PlanSpec& spec);

}  // namespace streamlap
