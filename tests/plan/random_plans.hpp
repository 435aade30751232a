#pragma once

#include <algorithm>
#include <cstddef>
#include <random>
#include <string>

#include "streamlap/detail/plan/schedules.hpp"

namespace streamlap::testing {

inline Shape sum(std::size_t items) {
  return {items, {{"a", Role::in, 4}, {"b", Role::in, 4}, {"c", Role::out, 4}}};
}

// Small plans of every schedule in the table, memory, place and array role.
class RandomPlans {
 public:
  explicit RandomPlans(unsigned seed) : random_(seed) {}

  std::size_t between(std::size_t least, std::size_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  Shape shape() {
    Shape shape{.items = between(1, between(0, 1) == 0 ? 12 : 400),
                .scratch_per_item = between(0, 2),
                .scratch_per_chunk = between(0, 1) * 100,
                .batch = between(0, 3) == 0 ? between(2, 9) : 1};
    for (const Role role : {Role::in, Role::in, Role::out, Role::in_out, Role::shared,
                            Role::partial, Role::carried, Role::packed, Role::state}) {
      if (between(0, role >= Role::carried ? 6 : 1) != 0) continue;
      shape.arrays.push_back({std::to_string(shape.arrays.size()), role, between(1, 9),
                              role == Role::in ? between(0, 1) * between(1, 7) : 0,
                              is_partitioned(role) && between(0, 7) == 0});
    }
    if (bytes_down(shape) == 0) shape.arrays.push_back({"result", Role::out, 4});
    std::ranges::shuffle(shape.arrays, random_);
    return shape;
  }

  PlanSpec spec(const Shape& shape) {
    while (true) {
      const ScheduleRow& row = schedule_table()[between(0, schedule_table().size() - 1)];
      const PlanSpec spec{.schedule = row.schedule,
                          .memory = row.memories[between(0, row.memories.size() - 1)],
                          .streams = between(1, between(0, 3) == 0 ? most_streams : 4),
                          .chunks = between(1, 24),
                          .slots = between(0, 1) * between(1, 5),
                          .devices = between(0, 2) == 0 ? between(2, 3) : 1,
                          .taper = static_cast<Taper>(between(0, 3)),
                          .piece_bytes = between(20, 600),
                          .download_gbps = static_cast<double>(between(0, 1) * 30),
                          .uploads_ahead = between(0, 1) == 0};
      if (unsuitable(shape, spec).empty()) return spec;
    }
  }

  Places places(const Shape& shape) {
    Places places(between(0, 2) == 0 ? shape.arrays.size() : 0);
    std::ranges::generate(places, [&] { return static_cast<Place>(between(0, 4)); });
    return places;
  }

  Plan plan() {
    const Shape drawn = shape();
    const PlanSpec chosen = spec(drawn);
    Places placed = places(drawn);
    if (row_of(chosen.schedule).replays)
      std::ranges::replace(placed, Place::pageable, Place::usual);
    Piece window{between(0, drawn.items - 1)};
    window.count = between(1, drawn.items - window.offset);
    return make_plan(drawn, chosen, placed, between(0, 3) == 0 ? window : Piece{});
  }

 private:
  std::mt19937 random_;
};

}  // namespace streamlap::testing
