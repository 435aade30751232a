#include "streamlap/detail/measure/grid.hpp"

#include <algorithm>

#include "streamlap/units.hpp"

namespace streamlap {
namespace {

using Counts = std::vector<std::size_t>;
using enum Schedule;
using enum Memory;

constexpr std::size_t staging_threads = 16;
constexpr std::size_t staged_chunk_bytes = 2 * mebi;

struct GridBuilder {
  const Shape* shape;
  std::vector<PlanSpec> specs;

  // No chunk counts means one chunk a stream.
  void add(Schedule schedule, Memory memory, const Counts& streams, const Counts& chunks = {}) {
    for (const std::size_t stream_count : streams) {
      for (const std::size_t chunk_count : chunks.empty() ? Counts{stream_count} : chunks) {
        const PlanSpec spec{schedule, memory, stream_count, chunk_count};
        if (unsuitable(*shape, spec).empty()) specs.push_back(spec);
      }
    }
  }

  void add_engine_schedules(const Counts& chunks) {
    for (const Schedule schedule : {engines, taper, graph})
      add(schedule, pinned, {engine_streams}, chunks);
  }

  void add_ordinary_memory(const Counts& streams, const Counts& chunks) {
    add(serial, pageable, {1});
    add(depth, pageable, streams, chunks);
    add(breadth, pageable, streams, chunks);
    add(engines, registered, {engine_streams}, chunks.empty() ? streams : chunks);
  }

  void add_staged(const Counts& streams) {
    const std::size_t chunks = (bytes_up(*shape) + bytes_down(*shape)) / staged_chunk_bytes;
    add(depth, staged, streams, {std::clamp(chunks, staging_threads, most_chunks)});
  }
};

void add_as_asked(GridBuilder& grid, const Options& options) {
  const Counts streams = options.streams.empty() ? Counts{2, 4, 8} : options.streams;
  grid.add(depth, pinned, streams, options.chunks);
  grid.add(breadth, pinned, streams, options.chunks);
  grid.add_engine_schedules(options.chunks.empty() ? streams : options.chunks);
  grid.add_ordinary_memory(streams, options.chunks);
  grid.add(depth, staged, streams, options.chunks);
}

void add_full(GridBuilder& grid) {
  const Counts streams{1, 2, 4, 8, 16, 32};
  const Counts chunks{2, 4, 8, 16, 32, 64, 128};
  for (const Schedule schedule : {depth, breadth}) {
    for (const std::size_t count : streams) {
      grid.add(schedule, pinned, {count},
               Counts(std::ranges::lower_bound(chunks, count), chunks.end()));
    }
  }
  grid.add_engine_schedules(chunks);
  grid.add_ordinary_memory({2, 4, 16}, {});
  grid.add_staged({4, 8, staging_threads});
}

void add_every_schedule(GridBuilder& grid) {
  grid.add(depth, pinned, {2, 4, 8, 16, 32});
  grid.add(depth, pinned, {2, 4, 8}, {16, 64});
  grid.add(breadth, pinned, {2, 4, 8, 16, 32});
  grid.add_engine_schedules({4, 8});
  grid.add_ordinary_memory({4}, {});
  grid.add_staged({staging_threads});
}

void add_brief(GridBuilder& grid) {
  grid.add(depth, pinned, {4}, {4, 32});
  grid.add(engines, pinned, {engine_streams}, {32});
}

}  // namespace

Grid pipeline_grid(const Shape& shape, Coverage coverage, const Options& options) {
  GridBuilder grid{&shape};
  const bool as_asked = !options.streams.empty() || !options.chunks.empty();
  const bool wide = as_asked || options.full_sweep || coverage == Coverage::every_schedule;
  grid.add(serial, pinned, {1});
  if (as_asked) {
    add_as_asked(grid, options);
  } else if (options.full_sweep) {
    add_full(grid);
  } else if (wide) {
    add_every_schedule(grid);
  } else {
    add_brief(grid);
  }
  if (!wide)
    return {grid.specs, coverage == Coverage::brief ? std::vector<Memory>{} : std::vector{pinned}};
  grid.add(zero_copy, mapped, {1});
  return {grid.specs, {pinned, staged}};
}

}  // namespace streamlap
