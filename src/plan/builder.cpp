#include "streamlap/detail/plan/builder.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/plan/schedules.hpp"

namespace streamlap {
namespace {

// When the last chunk's upload is done, this many downloads are still to come. They no longer slow
// an upload, so they go at full speed.
constexpr std::size_t unpaced_chunks = 1;

// A batch cannot be captured, and gains nothing on memory that the driver has to stage.
Mover mover_for(const PlanSpec& spec, Direction direction) {
  const ScheduleRow& row = row_of(spec.schedule);
  const Mover mover = direction == Direction::up ? row.uploads : row.downloads;
  const bool unbatched = spec.replay || spec.memory == Memory::pageable;
  return mover == Mover::batch && unbatched ? Mover::usual : mover;
}

}  // namespace

PlanBuilder::PlanBuilder(const Plan& outline)
    : outline_(&outline),
      layout_(outline),
      latest_of_chunk_(outline.chunks.size()),
      first_upload_of_device_(outline.spec.devices) {
  if (outline.spec.memory == Memory::registered)
    order_.add(registration_step(StepKind::register_memory), {});
}

void PlanBuilder::upload(std::size_t chunk, std::size_t stream) {
  const std::size_t ring = outline_->spec.slots * outline_->spec.devices;
  if (chunk >= ring) collect_until(chunk - ring + 1);
  add_to_chunk(copies_step(chunk, stream, Direction::up));
  if (chunk < outline_->spec.devices) first_upload_of_device_[chunk] = latest_of_chunk_[chunk];
}

void PlanBuilder::compute(std::size_t chunk, std::size_t stream) {
  std::vector<StepIndex> after;
  if (carries_state(outline_->shape)) after.push_back(latest_compute_);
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
  add_to_chunk(copies_step(chunk, stream, Direction::down));
}

Plan PlanBuilder::finish() {
  collect_until(outline_->chunks.size());
  if (outline_->spec.memory == Memory::registered) {
    order_.add(registration_step(StepKind::unregister_memory),
               {latest_of_chunk_.rbegin(), latest_of_chunk_.rend()});
  }
  Plan plan = *outline_;
  plan.arena_bytes = layout_.arena_bytes();
  order_.write_to(plan);
  return plan;
}

Step PlanBuilder::copies_step(std::size_t chunk, std::size_t stream, Direction direction) const {
  const PlanSpec& spec = outline_->spec;
  const bool up = direction == Direction::up;
  const bool paced = !up && chunk + unpaced_chunks < spec.chunks;
  Step step{.kind = up ? StepKind::upload : StepKind::download,
            .lane = Lane::stream(stream),
            .chunk = chunk,
            .mover = mover_for(spec, direction),
            .gbps = paced ? spec.download_gbps : 0};
  const bool moves_residents = up ? chunk < spec.devices : chunk + 1 == spec.chunks;
  const std::vector<Range> views = layout_.views(chunk);
  for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
    const Role role = outline_->shape.arrays[array].role;
    if (!(up ? goes_up(role) : comes_down(role)) || views[array].space != Space::device ||
        (stays_resident(role) && !moves_residents)) {
      continue;
    }
    const Range outer = host_range(*outline_, chunk, array);
    step.transfers.push_back(up ? Transfer{outer, views[array]} : Transfer{views[array], outer});
  }
  return step;
}

Step PlanBuilder::registration_step(StepKind kind) const {
  Step step{.kind = kind, .lane = Lane::host()};
  for (std::size_t index = 0; const Array& array : outline_->shape.arrays) {
    if (outline_->place_of(index) == Place::pageable)
      step.views.push_back({Space::host, index, 0, host_bytes(outline_->shape, array)});
    ++index;
  }
  return step;
}

// The host waits for a chunk that it collects, so that is put off until its slot is needed.
void PlanBuilder::collect_until(std::size_t end) {
  for (; collected_ < end && has_role(outline_->shape, Role::packed); ++collected_) {
    Step step{.kind = StepKind::collect, .lane = Lane::host(), .chunk = collected_};
    const std::vector<Range> views = layout_.views(collected_);
    for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
      if (outline_->shape.arrays[array].role == Role::packed) step.views.push_back(views[array]);
    }
    add_to_chunk(std::move(step));
  }
}

// A chunk's steps form a chain, which begins where the chain of its slot's last tenant ends.
void PlanBuilder::add_to_chunk(Step step, std::vector<StepIndex> after) {
  if (step.transfers.empty() && step.views.empty()) return;
  const std::size_t ring = outline_->spec.slots * outline_->spec.devices;
  StepIndex& latest = latest_of_chunk_[step.chunk];
  after.insert(after.begin(),
               latest || step.chunk < ring ? latest : latest_of_chunk_[step.chunk - ring]);
  latest = order_.add(std::move(step), std::move(after));
}

}  // namespace streamlap
