#include "streamlap/detail/plan/builder.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace streamlap {
namespace {

bool adjoins(const Range& first, const Range& second) {
  return first.space == second.space && first.buffer == second.buffer &&
         first.end() == second.begin;
}

void append(std::vector<Transfer>& transfers, const Transfer& next) {
  if (!transfers.empty() && adjoins(transfers.back().from, next.from) &&
      adjoins(transfers.back().to, next.to)) {
    transfers.back().from.bytes += next.from.bytes;
    transfers.back().to.bytes += next.to.bytes;
  } else {
    transfers.push_back(next);
  }
}

}  // namespace

PlanBuilder::PlanBuilder(const Plan& outline)
    : outline_(&outline),
      layout_(outline),
      latest_of_chunk_(outline.chunks.size()),
      first_upload_of_device_(outline.spec.devices) {}

void PlanBuilder::stage_in(std::size_t chunk, std::size_t worker) {
  add_copies(StepKind::host_copy, Lane::worker(worker), chunk, true);
}

void PlanBuilder::upload(std::size_t chunk, std::size_t stream) {
  add_copies(StepKind::upload, Lane::stream(stream), chunk, true);
  if (chunk < outline_->spec.devices) first_upload_of_device_[chunk] = latest_of_chunk_[chunk];
}

void PlanBuilder::compute(std::size_t chunk, std::size_t stream) {
  std::vector<StepIndex> after;
  if (has_role(outline_->shape, Role::carried)) after.push_back(latest_compute_);
  if (has_role(outline_->shape, Role::shared)) {
    after.push_back(first_upload_of_device_[chunk % outline_->spec.devices]);
  }
  add_to_chunk({.kind = StepKind::compute,
                .lane = Lane::stream(stream),
                .chunk = chunk,
                .views = layout_.views(chunk)},
               std::move(after));
  latest_compute_ = latest_of_chunk_[chunk];
}

void PlanBuilder::download(std::size_t chunk, std::size_t stream) {
  add_copies(StepKind::download, Lane::stream(stream), chunk, false);
}

void PlanBuilder::stage_out(std::size_t chunk, std::size_t worker) {
  add_copies(StepKind::host_copy, Lane::worker(worker), chunk, false);
}

void PlanBuilder::register_arrays() {
  pending_.push_back(
      {{.kind = StepKind::register_memory, .lane = Lane::worker(0), .views = callers_arrays()},
       {}});
}

void PlanBuilder::unregister_arrays() {
  pending_.push_back(
      {{.kind = StepKind::unregister_memory, .lane = Lane::worker(0), .views = callers_arrays()},
       {latest_of_chunk_.rbegin(), latest_of_chunk_.rend()}});
}

std::vector<Range> PlanBuilder::callers_arrays() const {
  std::vector<Range> ranges;
  for (std::size_t index = 0; const Array& array : outline_->shape.arrays) {
    if (array.role != Role::partial) {
      ranges.push_back({Space::host, index, 0, host_bytes(outline_->shape, array)});
    }
    ++index;
  }
  return ranges;
}

void PlanBuilder::add_copies(StepKind kind, Lane lane, std::size_t chunk, bool inbound) {
  Step step{.kind = kind, .lane = lane, .chunk = chunk};
  const std::vector<Range> views = layout_.views(chunk);
  for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
    const Role role = outline_->shape.arrays[array].role;
    const bool travels = inbound ? goes_up(role) : comes_down(role);
    const bool already_there = views[array].space == Space::host ||
                               (stays_resident(role) && chunk >= outline_->spec.devices);
    const bool staged = outline_->spec.memory == Memory::staged && is_partitioned(role);
    if (!travels || already_there || (lane.on_host && !staged)) continue;

    Range outer = host_range(*outline_, chunk, array);
    Range inner = views[array];
    if (staged)
      (lane.on_host ? inner : outer) = {Space::staging, inner.buffer, inner.begin, inner.bytes};
    append(step.transfers, inbound ? Transfer{outer, inner} : Transfer{inner, outer});
  }
  if (!step.transfers.empty()) add_to_chunk(std::move(step));
}

// A chunk's steps form a chain, which begins where the chain of its slot's last tenant ends.
void PlanBuilder::add_to_chunk(Step step, std::vector<StepIndex> after) {
  const std::size_t ring = outline_->spec.slots * outline_->spec.devices;
  StepIndex& latest = latest_of_chunk_[step.chunk];
  after.insert(after.begin(),
               latest || step.chunk < ring ? latest : latest_of_chunk_[step.chunk - ring]);
  latest = pending_.size();
  pending_.push_back({std::move(step), std::move(after)});
}

Plan PlanBuilder::finish() const {
  Plan plan = *outline_;
  plan.arena_bytes = layout_.arena_bytes();
  for (const auto& [step, after] : pending_) {
    if (!step.lane.on_host) plan.streams = std::max(plan.streams, step.lane.index + 1);
  }

  // No event is needed within a lane, after a host step of the thread that issues this one, or for
  // a step earlier than one that this lane has already waited for.
  std::vector<StepIndex> event_after(pending_.size());
  std::vector<std::vector<std::size_t>> waits_before(pending_.size());
  std::map<std::pair<std::size_t, std::size_t>, StepIndex> waited_for;
  for (std::size_t index = 0; index < pending_.size(); ++index) {
    const Lane lane = pending_[index].step.lane;
    for (const StepIndex producer : pending_[index].after) {
      if (!producer) continue;
      const Lane source = pending_[*producer].step.lane;
      StepIndex& known = waited_for[{plan.number_of(lane), plan.number_of(source)}];
      if (source == lane || source.on_host || known >= producer) continue;
      known = producer;
      StepIndex& event = event_after[*producer];
      if (!event) event = plan.events++;
      waits_before[index].push_back(*event);
    }
  }

  for (std::size_t index = 0; index < pending_.size(); ++index) {
    const Step& step = pending_[index].step;
    const auto add_event_step = [&](StepKind kind, std::size_t event) {
      plan.steps.push_back({.kind = kind, .lane = step.lane, .chunk = step.chunk, .event = event});
    };
    for (const std::size_t event : waits_before[index]) add_event_step(StepKind::wait, event);
    plan.steps.push_back(step);
    if (const StepIndex event = event_after[index]) add_event_step(StepKind::record, *event);
  }
  return plan;
}

}  // namespace streamlap
