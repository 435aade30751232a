#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <map>
#include <random>
#include <span>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap::testing {

// Runs a plan on numbers, in a random order that its lanes and events allow. It
// shares no logic with the checker, so each can vouch for the other.
class Interpreter {
 public:
  using Values = std::vector<std::uint64_t>;

  Interpreter(const Plan& plan, unsigned seed, bool like_a_machine = true)
      : plan_(&plan), done_(plan.steps.size()) {
    if (like_a_machine &&
        !std::ranges::all_of(plan.steps, [&](const Step& step) { return possible(step); })) {
      impossible_ = true;
      return;
    }
    for (std::size_t array = 0; array < plan.shape.arrays.size(); ++array) {
      Values& values = memory_[{Space::host, array}];
      values.resize(host_bytes(plan.shape, plan.shape.arrays[array], plan.chunks.size()));
      for (std::size_t byte = 0; byte < values.size(); ++byte) values[byte] = mix(array, byte);
    }
    memory_.emplace(collected, Values{});
    std::mt19937 random(seed);
    // Each lane gets a speed, so that some run far ahead of others.
    std::vector<double> speeds(plan.lanes());
    std::ranges::generate(speeds, [&] { return std::exp2(static_cast<double>(random() % 12)); });
    for (auto ready = ready_steps(); !ready.empty(); ready = ready_steps()) {
      std::vector<double> weights;
      weights.reserve(ready.size());
      for (const std::size_t index : ready)
        weights.push_back(speeds[plan.number_of(plan.steps[index].lane)]);
      take(ready[std::discrete_distribution<std::size_t>(weights.begin(), weights.end())(random)]);
    }
    impossible_ = std::ranges::find(done_, false) != done_.end();
  }

  // Whether the outputs are those of computing each chunk in turn, in place.
  [[nodiscard]] bool right() const {
    if (impossible_) return false;
    const Plan direct = direct_plan();
    const Interpreter expected(direct, 0, false);
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      const std::pair key(Space::host, array);
      if (plan_->shape.arrays[array].role != Role::carried &&
          memory_.at(key) != expected.memory_.at(key)) {
        return false;
      }
    }
    return memory_.at(collected) == expected.memory_.at(collected);
  }

 private:
  static constexpr std::pair<Space, std::size_t> collected{Space::host, SIZE_MAX};

  [[nodiscard]] Plan direct_plan() const {
    Plan direct{
        .shape = plan_->shape, .chunks = plan_->chunks, .streams = 1, .arena_bytes = 1 << 14};
    for (std::size_t chunk = 0; chunk < direct.chunks.size(); ++chunk) {
      Step step{.chunk = chunk};
      Step collect{.kind = StepKind::collect};
      for (std::size_t array = 0; array < direct.shape.arrays.size(); ++array) {
        Range view = host_range(direct, chunk, array);
        if (direct.shape.arrays[array].role == Role::packed) {
          view =
              collect.views.emplace_back(Space::device, array, 0, view.bytes + packed_header_bytes);
        }
        step.views.push_back(view);
      }
      step.views.push_back({.space = Space::device, .buffer = SIZE_MAX});
      direct.steps.insert(direct.steps.end(), {step, collect});
    }
    return direct;
  }

  // Whether a machine could take the step at all.
  [[nodiscard]] bool possible(const Step& step) const {
    const auto exists = [&](const Range& range) {
      std::size_t size = plan_->arena_bytes;
      if (range.space == Space::host) {
        if (range.buffer >= plan_->shape.arrays.size()) return false;
        size = host_bytes(plan_->shape, plan_->shape.arrays[range.buffer], plan_->chunks.size());
      } else if (range.buffer >= plan_->spec.devices) {
        return false;
      }
      return range.begin <= size && range.bytes <= size - range.begin;
    };
    const auto can_copy = [&](const Transfer& transfer) {
      const auto& [from, to] = transfer;
      return exists(from) && exists(to) && from.bytes == to.bytes &&
             (to.space == Space::device) == (step.kind == StepKind::upload) &&
             (from.space == Space::device) == (step.kind == StepKind::download);
    };
    const bool enqueued = step.kind <= StepKind::download;
    const bool on_event = step.kind == StepKind::record || step.kind == StepKind::wait;
    if (step.kind == StepKind::compute &&
        (step.chunk >= plan_->chunks.size() ||
         step.views.size() != plan_->shape.arrays.size() + 1 ||
         step.views.back().bytes < scratch_bytes(plan_->shape, plan_->chunks[step.chunk]))) {
      return false;
    }
    return step.lane.index < (step.lane.on_host ? 1 : plan_->streams) &&
           (on_event ? step.event < plan_->events : enqueued != step.lane.on_host) &&
           (step.mover != Mover::kernel || enqueued) && step.gbps >= 0 &&
           std::ranges::all_of(step.transfers, can_copy) && std::ranges::all_of(step.views, exists);
  }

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
      const bool issued = !held[plan_->number_of(Lane::host())];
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
    if (step.kind == StepKind::collect) {
      for (const Range& view : step.views)
        std::ranges::copy(at(view), std::back_inserter(memory_[collected]));
    }
    if (step.kind != StepKind::compute) return;

    std::ranges::fill(at(step.views.back()), 0);
    std::uint64_t digest = step.chunk;
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      if (!goes_up(plan_->shape.arrays[array].role)) continue;
      for (const std::uint64_t value : at(step.views[array])) digest = mix(digest, value);
    }
    for (std::size_t array = 0; array < plan_->shape.arrays.size(); ++array) {
      const Role role = plan_->shape.arrays[array].role;
      if (!is_written(role) && role != Role::carried) continue;
      for (std::uint64_t& value : at(step.views[array])) value = digest = mix(digest, array);
    }
  }

  const Plan* plan_;
  bool impossible_ = false;
  std::vector<bool> done_;
  std::map<std::pair<Space, std::size_t>, Values> memory_;
};

}  // namespace streamlap::testing
