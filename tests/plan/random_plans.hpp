#pragma once

#include <algorithm>
#include <cstddef>
#include <random>
#include <string>

#include "streamlap/plan.hpp"

namespace streamlap::testing {

// Small plans of every schedule, memory and array role.
class RandomPlans {
 public:
  explicit RandomPlans(unsigned seed) : random_(seed) {}

  std::size_t between(std::size_t least, std::size_t most) {
    return std::uniform_int_distribution(least, most)(random_);
  }

  Shape shape() {
    Shape shape{.items = between(1, between(0, 1) == 0 ? 12 : 400),
                .scratch_per_item = between(0, 2),
                .scratch_per_chunk = between(0, 1) * 100};
    for (const Role role : {Role::in, Role::in, Role::out, Role::in_out, Role::shared,
                            Role::partial, Role::carried}) {
      if (between(0, role == Role::carried ? 4 : 1) != 0) continue;
      shape.arrays.push_back({std::to_string(shape.arrays.size()), role, between(1, 9),
                              role == Role::in ? between(0, 1) * between(1, 7) : 0});
    }
    if (bytes_down(shape) == 0) shape.arrays.push_back({"result", Role::out, 4});
    std::ranges::shuffle(shape.arrays, random_);
    return shape;
  }

  PlanSpec spec(const Shape& shape) {
    while (true) {
      const PlanSpec spec{.schedule = static_cast<Schedule>(between(0, 6)),
                          .memory = static_cast<Memory>(between(0, 4)),
                          .streams = between(1, between(0, 3) == 0 ? most_streams : 4),
                          .chunks = between(1, 24),
                          .slots = between(0, 1) * between(1, 5),
                          .devices = between(0, 2) == 0 ? between(2, 3) : 1,
                          .taper = static_cast<Taper>(between(0, 3))};
      if (unsuitable(shape, spec).empty()) return spec;
    }
  }

  Plan plan() {
    const Shape drawn = shape();
    return make_plan(drawn, spec(drawn));
  }

 private:
  std::mt19937 random_;
};

}  // namespace streamlap::testing
