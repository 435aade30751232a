#include "streamlap/detail/plan/outline.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/plan/schedules.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// One slot on each engine, and one to spare so that no engine waits for a slot.
constexpr std::size_t engine_ring_slots = 4;
constexpr double slowest_pace_gbps = 0.01;

void validate(const PlanSpec& spec) {
  if (spec.streams == 0 || spec.streams > most_streams) {
    throw std::invalid_argument(
        fmt::format("a plan takes 1 to {} streams, not {}", most_streams, spec.streams));
  }
  if (spec.chunks == 0 || spec.chunks > most_chunks) {
    throw std::invalid_argument(
        fmt::format("a plan takes 1 to {} chunks, not {}", most_chunks, spec.chunks));
  }
  if (spec.devices == 0) throw std::invalid_argument("a plan needs at least one device");
  if (spec.memory > Memory::staged || spec.taper > Taper::peaked) {
    throw std::invalid_argument("the spec has a memory or a taper that does not exist");
  }
  if (!std::isfinite(spec.download_gbps) || spec.download_gbps < 0 ||
      (spec.download_gbps > 0 && spec.download_gbps < slowest_pace_gbps)) {
    throw std::invalid_argument(fmt::format("a pace is 0 or at least {} GB/s, not {}",
                                            slowest_pace_gbps, spec.download_gbps));
  }
}

// Only the end at which the busier direction stands idle needs small chunks.
Taper taper_for(const Shape& shape) {
  if (bytes_up(shape) >= 2 * bytes_down(shape)) return Taper::falling;
  return bytes_down(shape) >= 2 * bytes_up(shape) ? Taper::rising : Taper::peaked;
}

void settle_lanes(Plan& plan) {
  PlanSpec& spec = plan.spec;
  const StreamUse use = row_of(spec.schedule).streams;
  const std::size_t chunks_per_device = (spec.chunks + spec.devices - 1) / spec.devices;
  spec.streams = use == StreamUse::by_stage ? std::clamp(spec.streams, engine_streams,
                                                         engine_streams - 1 + chunks_per_device)
                                            : std::min(spec.streams, chunks_per_device);
  if (spec.slots == 0) spec.slots = chunks_per_device;
}

Plan divide(Plan plan) {
  PlanSpec& spec = plan.spec;
  const Piece covered = plan.covered();
  const std::size_t batch = plan.shape.batch;
  plan.chunks = partition(batches_in(plan.shape, covered.count), spec.chunks, spec.taper,
                          aligning_grain(plan.shape));
  for (Piece& chunk : plan.chunks) {
    const std::size_t first = chunk.offset * batch;
    chunk = {covered.offset + first, std::min(chunk.count * batch, covered.count - first)};
  }
  spec.chunks = plan.chunks.size();
  spec.devices = std::min(spec.devices, spec.chunks);
  settle_lanes(plan);
  return plan;
}

// What the plan's chunks need beyond the spec's limits; empty if nothing.
std::string excess(const Plan& plan) {
  const Layout layout(plan);
  const auto words = [](std::size_t needed, std::string_view kind, std::size_t limit) {
    return fmt::format("{} of {} memory, and the limit is {}", format_bytes(needed), kind,
                       format_bytes(limit));
  };
  if (plan.spec.device_memory != 0 && layout.arena_bytes() > plan.spec.device_memory) {
    return words(layout.arena_bytes(), "device", plan.spec.device_memory);
  }
  const std::size_t staged = layout.staged_launch_bytes();
  const std::size_t ring = ring_bytes_within(plan.spec.pinned_memory);
  return staged > ring ? words(staged, "pinned", ring) : "";
}

Plan divide_within_limits(Plan undivided) {
  PlanSpec& spec = undivided.spec;
  const StreamUse use = row_of(spec.schedule).streams;
  const std::size_t finest =
      std::min(batches_in(undivided.shape, undivided.covered().count), most_chunks);
  spec.taper = Taper::even;
  if (spec.slots == 0) spec.slots = use == StreamUse::by_stage ? engine_ring_slots : spec.streams;
  while (true) {
    Plan plan = divide(undivided);
    const std::string needed = excess(plan);
    if (needed.empty()) return plan;
    if (spec.chunks < finest) {
      spec.chunks = std::min(finest, spec.chunks + (spec.chunks / 8) + 1);
    } else if (plan.spec.slots > 1) {
      spec.slots = plan.spec.slots / 2;
    } else {
      throw Unsupported("the smallest chunk needs " + needed);
    }
  }
}

bool needs_one_device(const Plan& plan) {
  return carries_state(plan.shape) || has_role(plan.shape, Role::packed) ||
         std::ranges::any_of(plan.places, [](Place place) { return place >= Place::device; });
}

}  // namespace

std::size_t aligning_grain(const Shape& shape) {
  std::size_t grain = 1;
  for (const Array& array : shape.arrays) {
    if (!is_partitioned(array.role)) continue;
    grain = std::max(grain, array_alignment / std::gcd(array_alignment, array.bytes * shape.batch));
  }
  return grain;
}

Plan outline_plan(const Shape& shape, const PlanSpec& spec, const Places& places, Piece window) {
  validate(shape);
  validate(spec);
  if (!places.empty() && places.size() != shape.arrays.size()) {
    throw std::invalid_argument(
        fmt::format("there are {} places for {} arrays", places.size(), shape.arrays.size()));
  }
  if (window.offset > shape.items || window.count > shape.items - window.offset)
    throw std::invalid_argument("the window reaches past the last item");
  if (const std::string_view reason = unsuitable(shape, spec); !reason.empty()) {
    throw Unsupported(std::string(reason));
  }
  const ScheduleRow& row = row_of(spec.schedule);
  Plan undivided{.shape = shape, .spec = spec, .places = places, .window = window};
  PlanSpec& settled = undivided.spec;
  if (row.streams == StreamUse::one) settled.streams = settled.chunks = settled.devices = 1;
  if (row.replays) settled.replay = true;
  if (row.tapers && spec.taper == Taper::even) settled.taper = taper_for(shape);
  if (row.downloads != Mover::kernel) settled.download_gbps = 0;
  for (std::size_t array = 0; settled.replay && array < shape.arrays.size(); ++array) {
    if (is_staged(undivided, array)) throw Unsupported("a graph needs pinned memory");
  }
  if (needs_one_device(undivided)) settled.devices = 1;

  Plan plan = divide(undivided);
  if (excess(plan).empty()) return plan;
  return divide_within_limits(undivided);
}

}  // namespace streamlap
