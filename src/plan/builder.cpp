#include "streamlap/detail/plan/builder.hpp"

#include <algorithm>
#include <utility>

#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/detail/plan/tasks.hpp"

namespace streamlap {
namespace {

// When the last chunk's upload is done, this many downloads are still to come. They no longer slow
// an upload, so they go at full speed.
constexpr std::size_t unpaced_chunks = 1;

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

bool is_idle(const Step& step) { return step.transfers.empty() && step.views.empty(); }

bool travels(Role role, Direction direction) {
  return direction == Direction::up ? goes_up(role) : comes_down(role);
}

Transfer directed(const Range& outer, const Range& inner, Direction direction) {
  return direction == Direction::up ? Transfer{outer, inner} : Transfer{inner, outer};
}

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
      staging_bytes_(layout_.staging_bytes()),
      latest_of_chunk_(outline.chunks.size()),
      first_upload_of_device_(outline.spec.devices) {}

void PlanBuilder::stage_in(std::size_t chunk, std::size_t worker) {
  add_to_chunk(host_copies_step(chunk, worker, Direction::up));
}

void PlanBuilder::upload(std::size_t chunk, std::size_t stream) {
  add_to_chunk(copies_step(chunk, stream, Direction::up));
  if (chunk < outline_->spec.devices) first_upload_of_device_[chunk] = latest_of_chunk_[chunk];
}

void PlanBuilder::compute(std::size_t chunk, std::size_t stream) {
  std::vector<StepIndex> after;
  if (has_role(outline_->shape, Role::carried)) after.push_back(latest_compute_);
  if (has_role(outline_->shape, Role::shared)) {
    after.push_back(first_upload_of_device_[chunk % outline_->spec.devices]);
  }
  add_to_chunk(compute_step(chunk, stream), std::move(after));
  latest_compute_ = latest_of_chunk_[chunk];
}

void PlanBuilder::download(std::size_t chunk, std::size_t stream) {
  add_to_chunk(copies_step(chunk, stream, Direction::down));
  if (std::optional<Step> collect = collect_step(chunk)) add_to_chunk(std::move(*collect));
}

void PlanBuilder::stage_out(std::size_t chunk, std::size_t worker) {
  add_to_chunk(host_copies_step(chunk, worker, Direction::down));
}

void PlanBuilder::register_arrays() {
  order_.add(
      {.kind = StepKind::register_memory, .lane = Lane::worker(0), .views = ordinary_arrays()}, {});
}

void PlanBuilder::unregister_arrays() {
  order_.add(
      {.kind = StepKind::unregister_memory, .lane = Lane::worker(0), .views = ordinary_arrays()},
      {latest_of_chunk_.rbegin(), latest_of_chunk_.rend()});
}

std::vector<Transfer> PlanBuilder::crossings(std::size_t chunk, Direction direction) const {
  const std::vector<Range> views = layout_.views(chunk);
  std::vector<Transfer> transfers;
  for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
    const Role role = outline_->shape.arrays[array].role;
    const bool already_there = views[array].space != Space::device ||
                               (stays_resident(role) && chunk >= outline_->spec.devices);
    if (!travels(role, direction) || already_there) continue;
    const Range outer = layout_.staged(chunk, array).value_or(host_range(*outline_, chunk, array));
    append(transfers, directed(outer, views[array], direction));
  }
  return transfers;
}

Step PlanBuilder::compute_step(std::size_t chunk, std::size_t stream) const {
  return {.kind = StepKind::compute,
          .lane = Lane::stream(stream),
          .chunk = chunk,
          .views = layout_.views(chunk)};
}

std::optional<Step> PlanBuilder::collect_step(std::size_t chunk) const {
  if (!has_role(outline_->shape, Role::packed)) return std::nullopt;
  Step step{.kind = StepKind::collect,
            .lane = outline_->pooled ? any_worker : Lane::worker(outline_->workers - 1),
            .chunk = chunk};
  const std::vector<Range> views = layout_.views(chunk);
  for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
    if (outline_->shape.arrays[array].role == Role::packed) step.views.push_back(views[array]);
  }
  return step;
}

void PlanBuilder::add_task(std::vector<Step> steps) {
  std::erase_if(steps, is_idle);
  for (Step& step : steps) {
    step.task = tasks_;
    order_.add(std::move(step), {});
  }
  if (!steps.empty()) ++tasks_;
}

void PlanBuilder::require_slot(std::size_t bytes) {
  staging_bytes_ = std::max(staging_bytes_, slots_a_worker * outline_->workers * bytes);
}

Plan PlanBuilder::finish() const {
  Plan plan = *outline_;
  plan.arena_bytes = layout_.arena_bytes();
  plan.staging_bytes = staging_bytes_;
  order_.write_to(plan);
  if (plan.pooled) {
    plan.streams = any_stream.index + plan.workers;
    plan.events = plan.chunks.size();
  }
  return plan;
}

std::vector<Range> PlanBuilder::ordinary_arrays() const {
  std::vector<Range> ranges;
  for (std::size_t index = 0; const Array& array : outline_->shape.arrays) {
    if (array.role != Role::partial && outline_->place_of(index) == Place::usual) {
      ranges.push_back({Space::host, index, 0, host_bytes(outline_->shape, array)});
    }
    ++index;
  }
  return ranges;
}

Mover PlanBuilder::slot_filler() const {
  // The cache spares the memory bus, which a short run does not load. On an H100, such a run is
  // faster if the GPU finds its lines in memory.
  constexpr std::size_t short_run_bytes_a_thread = 768 * kibi;
  const bool is_short =
      bytes_up(outline_->shape) <= short_run_bytes_a_thread * outline_->spec.streams;
  return is_short ? Mover::usual : Mover::cached_stores;
}

Step PlanBuilder::host_copies_step(std::size_t chunk, std::size_t worker,
                                   Direction direction) const {
  const bool read_at_once = direction == Direction::up && row_of(outline_->spec.schedule).maps;
  Step step{.kind = StepKind::host_copy,
            .lane = Lane::worker(worker),
            .chunk = chunk,
            .mover = read_at_once ? slot_filler() : Mover::usual};
  for (std::size_t array = 0; array < outline_->shape.arrays.size(); ++array) {
    const std::optional<Range> slot = layout_.staged(chunk, array);
    if (!slot || !travels(outline_->shape.arrays[array].role, direction)) continue;
    step.transfers.push_back(directed(host_range(*outline_, chunk, array), *slot, direction));
  }
  return step;
}

Step PlanBuilder::copies_step(std::size_t chunk, std::size_t stream, Direction direction) const {
  const PlanSpec& spec = outline_->spec;
  const bool paced = direction == Direction::down && chunk + unpaced_chunks < spec.chunks;
  return {.kind = direction == Direction::up ? StepKind::upload : StepKind::download,
          .lane = Lane::stream(stream),
          .chunk = chunk,
          .transfers = crossings(chunk, direction),
          .mover = mover_for(spec, direction),
          .gbps = paced ? spec.download_gbps : 0};
}

// A chunk's steps form a chain, which begins where the chain of its slot's last tenant ends.
void PlanBuilder::add_to_chunk(Step step, std::vector<StepIndex> after) {
  if (is_idle(step)) return;
  const std::size_t ring = outline_->spec.slots * outline_->spec.devices;
  StepIndex& latest = latest_of_chunk_[step.chunk];
  after.insert(after.begin(),
               latest || step.chunk < ring ? latest : latest_of_chunk_[step.chunk - ring]);
  latest = order_.add(std::move(step), std::move(after));
}

}  // namespace streamlap
