#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "streamlap/shape.hpp"
#include "streamlap/units.hpp"

namespace streamlap {

// Which end of the run gets geometrically smaller chunks: none, the last, the first, or both.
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

// docs/schedules.md describes each. The table in src/plan/schedules.cpp has a row for each.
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

// Where the caller's arrays are, and for pageable memory, how it gets to the device.
enum class Memory : std::uint8_t { pinned, pageable, mapped, registered, staged };

// Where one array is.
enum class Place : std::uint8_t {
  usual,  // pinned or pageable, as the plan's `Memory` says
  pinned,
  pageable,
  device,
  // Kernels can address it, but the launch gets a copy: managed memory, a misaligned view, or an
  // input that is also an output.
  copied,
};

// One for each array of a shape. Empty means that all are `usual`.
using Places = std::vector<Place>;

inline constexpr std::size_t most_streams = 32;
inline constexpr std::size_t most_chunks = std::size_t{1} << 17U;
// Upload, download and compute. An engine schedule computes on any further ones too.
inline constexpr std::size_t engine_streams = 3;
inline constexpr std::size_t default_pinned_memory = 128 * mebi;

// The size of a staging ring. A run takes one for each direction, and their signals need room too.
constexpr std::size_t ring_bytes_within(std::size_t pinned_memory) {
  return std::clamp(std::bit_floor(pinned_memory / 9 * 4), 4 * kibi, 16 * mebi);
}

enum class Direction : std::uint8_t { up, down };  // host-to-device, device-to-host

// As `cudaMalloc` aligns, so that a kernel written for whole arrays works on a chunk.
inline constexpr std::size_t array_alignment = 256;

// What a launch gets wherever an array is: that of the widest load.
inline constexpr std::size_t launch_alignment = 16;

constexpr std::size_t aligned_size(std::size_t bytes) {
  return (bytes + array_alignment - 1) / array_alignment * array_alignment;
}

// The choices from which `make_plan` builds a plan.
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
  // The most pinned memory to use for staging on each device. Slots shrink to fit.
  std::size_t pinned_memory = default_pinned_memory;
  std::size_t piece_bytes = 0;  // the largest slot that a kernel carries; 0 leaves it to the ring
  double download_gbps = 0;     // the pace of kernels that download; 0 for full speed
  // An engine schedule issues each upload before the launch of the chunk before it, so that a
  // launch that makes the host wait does not hold it up.
  bool uploads_ahead = false;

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
