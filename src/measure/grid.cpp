#include "streamlap/detail/measure/grid.hpp"

#include <algorithm>
#include <bit>

#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

using Counts = std::vector<std::size_t>;
using enum Schedule;
using enum Memory;

constexpr std::size_t staged_streams = 16;
constexpr std::size_t staged_chunk_bytes = 2 * mebi;
constexpr std::size_t usual_streams = 4;
constexpr std::size_t least_table_chunks = 4;
constexpr std::size_t least_table_chunk_bytes = 4 * mebi;
constexpr std::size_t most_map_chunks = 32;

// Their chunks have to suit the staging ring, which no fixed count does.
std::vector<Schedule> staged_by_rule(const Shape& shape) {
  std::vector schedules{zero_copy, pieces};
  std::erase_if(schedules, [&](Schedule schedule) {
    return !unsuitable(shape, {schedule, staged, engine_streams}).empty();
  });
  return schedules;
}

struct GridBuilder {
  const Shape* shape;
  std::vector<PlanSpec> specs;

  void add(const PlanSpec& spec) {
    if (unsuitable(*shape, spec).empty() && std::ranges::count(specs, spec) == 0)
      specs.push_back(spec);
  }

  // No chunk counts means one chunk a stream.
  void add(Schedule schedule, Memory memory, const Counts& streams, const Counts& chunks = {}) {
    for (const std::size_t stream_count : streams) {
      for (const std::size_t chunk_count : chunks.empty() ? Counts{stream_count} : chunks) {
        add({schedule, memory, stream_count, chunk_count});
      }
    }
  }

  void add_engine_schedules(const Counts& chunks) {
    for (const ScheduleRow& row : schedule_table()) {
      if (row.streams == StreamUse::by_stage) add(row.schedule, pinned, {engine_streams}, chunks);
    }
  }

  // Too many chunks for a small problem would only show the cost of a call.
  void add_from_table() {
    const std::size_t most =
        std::max(least_table_chunks, std::bit_floor(traffic_of(*shape) / least_table_chunk_bytes));
    for (const ScheduleRow& row : schedule_table()) {
      const std::size_t streams =
          row.streams == StreamUse::by_stage ? engine_streams : usual_streams;
      for (const std::size_t chunks : row.suite_chunks)
        add({row.schedule, row.memories.front(), streams, std::min(chunks, most)});
    }
  }

  void add_pageable_memory(const Counts& streams, const Counts& chunks) {
    add(serial, pageable, {1});
    add(depth, pageable, streams, chunks);
    add(breadth, pageable, streams, chunks);
    add(engines, registered, {engine_streams}, chunks.empty() ? streams : chunks);
  }

  void add_staged(const Counts& streams) {
    const std::size_t chunks = traffic_of(*shape) / staged_chunk_bytes;
    add(depth, staged, streams, {std::clamp(chunks, staged_streams, most_chunks)});
  }
};

void add_as_asked(GridBuilder& grid, const Options& options) {
  const Counts streams = options.streams.empty() ? Counts{2, 4, 8} : options.streams;
  grid.add(depth, pinned, streams, options.chunks);
  grid.add(breadth, pinned, streams, options.chunks);
  grid.add_engine_schedules(options.chunks.empty() ? streams : options.chunks);
  grid.add_pageable_memory(streams, options.chunks);
  grid.add(depth, staged, streams, options.chunks);
  for (const Schedule schedule : staged_by_rule(*grid.shape))
    grid.add(schedule, staged, streams, options.chunks);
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
  grid.add_pageable_memory({2, 4, 16}, {});
  grid.add_staged({4, 8, staged_streams});
}

// On a large problem they tie with `depth` and `engines`, or lose.
void add_small_problems_schedules(GridBuilder& grid) {
  grid.add(depth, pinned, {4}, {16});
  grid.add(breadth, pinned, {4});
  grid.add(graph, pinned, {engine_streams}, {8});
  grid.add(engines, registered, {engine_streams}, {4});
}

void add_every_schedule(GridBuilder& grid) {
  grid.add(depth, pinned, {2, 4, 8});
  for (const Schedule schedule : {engines, taper})
    grid.add(schedule, pinned, {engine_streams}, {8});
  grid.add_from_table();
  grid.add(serial, pageable, {1});
  if (traffic_of(*grid.shape) < costly_traffic) add_small_problems_schedules(grid);
}

void add_rest_of_every_schedule(GridBuilder& grid) {
  add_small_problems_schedules(grid);
  grid.add(depth, pinned, {16, 32});
  grid.add(depth, pinned, {2, 4, 8}, {16, 64});
  grid.add(breadth, pinned, {2, 4, 8, 16, 32});
  grid.add_engine_schedules({4});
  grid.add_pageable_memory({4}, {});
  grid.add_staged({staged_streams});
}

// With more streams than chunks, some would stay empty.
std::vector<PlanSpec> streams_by_chunks(const Shape& shape) {
  GridBuilder map{&shape};
  map.add(serial, pinned, {1});
  for (std::size_t streams = 1; streams <= most_streams; streams *= 2) {
    for (std::size_t chunks = std::max<std::size_t>(streams, 2);
         chunks <= std::min(most_map_chunks, shape.items); chunks *= 2)
      map.add(depth, pinned, {streams}, {chunks});
  }
  return map.specs;
}

Grid quick_grid(const Shape& shape) {
  GridBuilder grid{&shape};
  grid.add(serial, pageable, {1});
  return {.specs = grid.specs, .tuned = {pinned, staged}, .map = streams_by_chunks(shape)};
}

}  // namespace

Grid pipeline_grid(const Shape& shape, Coverage coverage, const Options& options) {
  if (options.quick) return quick_grid(shape);
  GridBuilder grid{&shape};
  const bool as_asked = !options.streams.empty() || !options.chunks.empty();
  const bool by_flags = as_asked || options.full_sweep;
  const bool wide = by_flags || coverage == Coverage::every_schedule;
  grid.add(serial, pinned, {1});
  if (as_asked) {
    add_as_asked(grid, options);
  } else if (options.full_sweep) {
    add_full(grid);
  } else if (wide) {
    add_every_schedule(grid);
  } else {
    grid.add(engines, pinned, {engine_streams}, {32});
  }
  if (wide) grid.add(zero_copy, mapped, {1});

  Grid result{grid.specs};
  if (!wide && coverage == Coverage::auto_alone) result.specs.clear();
  if (wide || coverage != Coverage::brief) result.tuned.push_back(pinned);
  if (wide) result.tuned.push_back(staged);
  result.replayed = wide && shape.replayable && traffic_of(shape) < costly_traffic;
  if (wide && !as_asked) result.staged = staged_by_rule(shape);
  if (!by_flags && (wide || coverage == Coverage::brief_and_map))
    result.map = streams_by_chunks(shape);
  if (!wide) {
    grid.add(depth, pinned, {4}, {4, 32});
  } else if (!by_flags) {
    add_rest_of_every_schedule(grid);
  }
  result.on_request.assign(grid.specs.begin() + std::ssize(result.specs), grid.specs.end());
  std::erase_if(result.on_request,
                [&](const PlanSpec& spec) { return std::ranges::count(result.map, spec) != 0; });
  return result;
}

std::vector<PlanSpec> rival_specs(const Shape& shape, Options options) {
  options.quick = false;
  GridBuilder grid{&shape, pipeline_grid(shape, Coverage::every_schedule, options).specs};
  add_small_problems_schedules(grid);
  grid.add(depth, pinned, {8}, {32});
  grid.add(engines, pinned, {engine_streams}, {32});
  grid.add(taper, pinned, {engine_streams}, {4, 16});
  grid.add({.schedule = zero_copy, .memory = mapped, .replay = true});
  std::erase_if(grid.specs, [&](const PlanSpec& spec) {
    const bool replays = spec.replay || row_of(spec.schedule).replays;
    return !starts_pinned(spec.memory) || (replays && !shape.replayable);
  });
  return grid.specs;
}

bool paces_downloads(const PlanSpec& spec) {
  return starts_pinned(spec.memory) && row_of(spec.schedule).downloads == Mover::kernel;
}

}  // namespace streamlap
