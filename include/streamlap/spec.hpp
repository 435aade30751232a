#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "streamlap/shape.hpp"
#include "streamlap/units.hpp"

namespace streamlap {

// Where chunks halve: towards the end, towards the start, or towards both.
enum class Taper : std::uint8_t { even, falling, rising, peaked };

// A run of items.
struct Piece {
  std::size_t offset = 0;
  std::size_t count = 0;
};

// Consecutive pieces, none empty: `chunks` of them, or one an item if there are fewer items.
// They begin at multiples of `grain`, a power of two, as far as that leaves them in proportion.
std::vector<Piece> partition(std::size_t items, std::size_t chunks, Taper taper = Taper::even,
                             std::size_t grain = 1);

// docs/workloads.md describes each. The table in src/plan/schedules.cpp has a row for each.
enum class Schedule : std::uint8_t {
  serial,
  depth,
  breadth,
  engines,
  taper,
  graph,
  zero_copy,
  paced,
  movers,
  pieces,
};

// Where the caller's arrays are, and for ordinary memory, how it gets to the device.
enum class Memory : std::uint8_t { pinned, pageable, mapped, registered, staged };

// Where one array is, if that is not what the plan's `Memory` says.
enum class Place : std::uint8_t {
  usual,
  pinned,    // in a staged plan: it needs no staging
  mirrored,  // small and ordinary: the executor gives the plan a pinned copy
  device,    // never copied
};

// One for each array of a shape. Empty means that all are `usual`.
using Places = std::vector<Place>;

inline constexpr std::size_t most_streams = 32;
inline constexpr std::size_t most_chunks = std::size_t{1} << 17U;
// Upload, download and compute. An engine schedule computes on any further ones too.
inline constexpr std::size_t engine_streams = 3;
inline constexpr std::size_t default_pinned_memory = 128 * mebi;

// The choices from which `make_plan` builds a plan.
struct PlanSpec {
  Schedule schedule = Schedule::serial;
  Memory memory = Memory::pinned;
  std::size_t streams = 1;  // on each device; a staged plan has a thread for each
  std::size_t chunks = 1;
  std::size_t slots = 0;  // chunks resident on a device at once; 0 leaves it to the schedule
  std::size_t devices = 1;
  // The most memory to take on each device; 0 for no limit. Chunks shrink to fit it.
  std::size_t device_memory = 0;
  Taper taper = Taper::even;  // for `taper`, even means whichever end the traffic calls for
  bool replay = false;        // as a CUDA graph, which `graph` implies
  // The most pinned memory to take for staging, over all devices. Chunks or pieces shrink to fit.
  std::size_t pinned_memory = default_pinned_memory;
  std::size_t piece_bytes = 512 * kibi;  // of `pieces`: what a thread stages at a time
  double download_gbps = 0;              // the pace of kernels that download; 0 for full speed

  bool operator==(const PlanSpec&) const = default;
};

std::string_view name_of(Schedule schedule);
std::string_view name_of(Memory memory);
std::string describe(const PlanSpec& spec);

inline bool starts_pinned(Memory memory) {
  return memory == Memory::pinned || memory == Memory::mapped;
}

// Why this schedule and memory cannot run this workload; empty if they can.
std::string_view unsuitable(const Shape& shape, const PlanSpec& spec);

}  // namespace streamlap
