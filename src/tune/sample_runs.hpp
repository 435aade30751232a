#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "streamlap/detail/execute/runner.hpp"
#include "streamlap/detail/tune/differences.hpp"

namespace streamlap {

// A run that is about to be made. Its inputs are ready.
struct Subject {
  const Shape& shape;
  const HostArrays& arrays;
  const Places& places;
  const ChunkLaunch& launch;
  const StateMaker& make_state;
  const PlanSpec& limits;
};

// What some items gave.
struct Outputs {
  Piece items;
  // For each array of the shape; empty unless it is written. A reduction's chunks are combined.
  std::vector<std::vector<std::byte>> arrays;
  // Of the launches, if they were timed.
  Microseconds shortest_launch = Microseconds::max();
  Microseconds all_launches{};
};

// Runs a few items of a subject on private outputs, so that its arrays stay as they are.
class SampleRuns {
 public:
  enum class Half : std::uint8_t { neither, first, second };
  struct Sample {
    Piece items;
    std::size_t chunks = 1;
    std::byte poison = unwritten_byte;  // what outputs hold before the launch
    bool mapped = false;
    bool timed = false;
    // That half keeps its items and their halo, and the rest become copies of them.
    Half repeated = Half::neither;
  };

  Outputs run(const Subject& subject, const Sample& sample);
  // What the caller's arrays hold of these items, for the roles that are `wanted`.
  Outputs read(const Subject& subject, Piece items, bool (*wanted)(Role));

 private:
  PinnedBuffer<std::byte> private_;
  Stream stream_{"output check"};
  Runner runner_;
};

// Folds a partial array's entries into `total`, which the first replaces unless it `has_begun`.
void combine_entries(const Array& array, const HostArray& entries, std::byte* total,
                     bool has_begun);

}  // namespace streamlap
