#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "streamlap/plan.hpp"

// A pooled plan is written as if one thread ran it through one slot. Its tasks then go to whichever
// worker is free, on that worker's stream and slots, and wait only for what their bytes depend on.
namespace streamlap {

// The lanes that a pooled plan's steps name. On the first, the calling thread launches the
// workload.
inline constexpr Lane callers_stream{false, 0};
inline constexpr Lane any_stream{false, 1};
inline constexpr Lane any_worker{true, 0};

// A worker fills or empties one slot while the GPU works on the other.
inline constexpr std::size_t slots_a_worker = 2;

// Consecutive steps with one task number: copies into the slot, work on one lane, copies out.
struct Task {
  std::span<const Step> fill;
  std::span<const Step> work;
  std::span<const Step> empty;
  // The earlier tasks that write what this one touches, or read what it writes.
  std::vector<std::size_t> after;

  [[nodiscard]] bool is_callers() const { return work.front().lane == callers_stream; }
};

// In the plan's order, and pointing into its steps. Throws `PlanError` for one of another form.
std::vector<Task> tasks_of(const Plan& plan);

std::size_t slot_bytes(const Plan& plan);

// The step as this worker takes it, with this one of its slots.
Step assigned(const Plan& plan, Step step, std::size_t worker, std::size_t slot);

}  // namespace streamlap
