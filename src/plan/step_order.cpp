#include "streamlap/detail/plan/step_order.hpp"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <utility>

#include "streamlap/detail/plan/vector_clock.hpp"

namespace streamlap {
namespace {

std::size_t streams_needed_by(Lane lane) { return lane.on_host ? 0 : lane.index + 1; }

}  // namespace

StepIndex StepOrder::add(Step step, std::vector<StepIndex> after) {
  std::erase(after, std::nullopt);
  pending_.push_back({std::move(step), std::move(after)});
  return pending_.size() - 1;
}

void StepOrder::write_to(Plan& plan) const {
  std::vector<std::size_t> followers(pending_.size());
  for (const auto& [step, after] : pending_) {
    plan.streams = std::max(plan.streams, streams_needed_by(step.lane));
    for (const StepIndex producer : after) ++followers[producer.value_or(0)];
  }

  std::vector<VectorClock> of_lane(plan.lanes(), VectorClock(plan.lanes()));
  std::vector<VectorClock> of_step(pending_.size());
  std::vector<StepIndex> event_after(pending_.size());
  std::vector<std::pair<std::size_t, Step>> waits;
  for (std::size_t index = 0; index < pending_.size(); ++index) {
    const Step& step = pending_[index].step;
    VectorClock& clock = of_lane[plan.number_of(step.lane)];
    const VectorClock& issuer = of_lane[plan.number_of(Lane::host())];
    advance(clock, issuer);
    for (const StepIndex earlier : pending_[index].after) {
      const std::size_t producer = earlier.value_or(0);
      const Lane source = pending_[producer].step.lane;
      if (clock[plan.number_of(source)] <= producer) {
        StepIndex& event = event_after[producer];
        if (!event) event = plan.events++;
        waits.emplace_back(
            index,
            Step{.kind = StepKind::wait, .lane = step.lane, .chunk = step.chunk, .event = *event});
        advance(clock, of_step[producer]);
      }
      if (--followers[producer] == 0) of_step[producer] = VectorClock();
    }
    clock[plan.number_of(step.lane)] = static_cast<std::uint32_t>(index + 1);
    if (followers[index] != 0) of_step[index] = clock;
  }

  plan.steps.reserve(pending_.size() + waits.size() + plan.events);
  auto wait = waits.begin();
  for (std::size_t index = 0; index < pending_.size(); ++index) {
    for (; wait != waits.end() && wait->first == index; ++wait) plan.steps.push_back(wait->second);
    const Step& step = pending_[index].step;
    plan.steps.push_back(step);
    if (const StepIndex event = event_after[index]) {
      plan.steps.push_back(
          {.kind = StepKind::record, .lane = step.lane, .chunk = step.chunk, .event = *event});
    }
  }
}

}  // namespace streamlap
