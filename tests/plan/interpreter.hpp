#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap::testing {

// Runs a plan on numbers, in a random order that its lanes and events allow. It shares no logic
// with the checker, so each can vouch for the other.
class Interpreter {
 public:
  using Values = std::vector<std::uint64_t>;

  Interpreter(const Plan& plan, unsigned seed) : plan_(&plan), done_(plan.steps.size()) {
    for (std::size_t array = 0; array < plan.shape.arrays.size(); ++array) {
      Values& values = memory_[{Space::host, array}];
      values.resize(host_bytes(plan.shape, plan.shape.arrays[array], plan.chunks.size()));
      for (std::size_t byte = 0; byte < values.size(); ++byte) values[byte] = mix(array, byte);
    }
    // Each lane gets a speed, so that some run far ahead of others.
    std::mt19937 random(seed);
    std::vector<double> speeds(plan.lanes());
    std::ranges::generate(speeds, [&] { return std::exp2(static_cast<double>(random() % 12)); });
    for (auto ready = ready_steps(); !ready.empty(); ready = ready_steps()) {
      std::vector<double> weights;
      weights.reserve(ready.size());
      for (const std::size_t index : ready)
        weights.push_back(speeds[plan.number_of(plan.steps[index].lane)]);
      take(ready[std::discrete_distribution<std::size_t>(weights.begin(), weights.end())(random)]);
    }
  }

  // Whether the outputs are those of computing each chunk in turn, in place.
  [[nodiscard]] bool right() const {
    Plan direct = *plan_;
    direct.steps.clear();
    for (std::size_t chunk = 0; chunk < direct.chunks.size(); ++chunk) {
      Step& step = direct.steps.emplace_back(Step{.chunk = chunk});
      for (std::size_t array = 0; array < direct.shape.arrays.size(); ++array)
        step.views.push_back(host_range(direct, chunk, array));
      step.views.push_back({.space = Space::device});
    }
    const Interpreter expected(direct, 0);
    for (std::size_t array = 0; array < direct.shape.arrays.size(); ++array) {
      const std::pair key(Space::host, array);
      if (comes_down(direct.shape.arrays[array].role) &&
          memory_.at(key) != expected.memory_.at(key))
        return false;
    }
    return true;
  }

 private:
  static std::uint64_t mix(std::uint64_t a, std::uint64_t b) {
    return ((a + 1) * 0x9E3779B97F4A7C15U) ^ (b * 31) ^ (a >> 17U);
  }

  [[nodiscard]] std::vector<std::size_t> ready_steps() const {
    std::vector<std::size_t> ready;
    std::vector<bool> held(plan_->lanes());
    std::vector<bool> recorded(plan_->events);
    for (std::size_t index = 0; index < done_.size(); ++index) {
      const Step& step = plan_->steps[index];
      if (done_[index]) {
        if (step.kind == StepKind::record) recorded[step.event] = true;
        continue;
      }
      const bool issued = !held[plan_->number_of(Lane::worker(plan_->issuer_of(step.lane)))];
      if (issued && !held[plan_->number_of(step.lane)] &&
          (step.kind != StepKind::wait || recorded[step.event])) {
        ready.push_back(index);
      }
      held[plan_->number_of(step.lane)] = true;
    }
    return ready;
  }

  std::span<std::uint64_t> at(const Range& range) {
    Values& values = memory_[{range.space, range.buffer}];
    if (range.space != Space::host) values.resize(plan_->arena_bytes);
    return std::span(values).subspan(range.begin, range.bytes);
  }

  void take(std::size_t index) {
    done_[index] = true;
    const Step& step = plan_->steps[index];
    for (const auto& [from, to] : step.transfers) std::ranges::copy(at(from), at(to).begin());
    if (step.kind != StepKind::compute) return;

    std::ranges::fill(at(step.views.back()), 0);
    std::uint64_t digest = step.chunk;
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (!goes_up(plan_->shape.arrays[array].role)) continue;
      for (const std::uint64_t value : at(step.views[array])) digest = mix(digest, value);
    }
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      const Role role = plan_->shape.arrays[array].role;
      if (!comes_down(role) && role != Role::carried) continue;
      for (std::uint64_t& value : at(step.views[array])) value = digest = mix(digest, array);
    }
  }

  const Plan* plan_;
  std::vector<bool> done_;
  std::map<std::pair<Space, std::size_t>, Values> memory_;
};

}  // namespace streamlap::testing
