#include "streamlap/detail/plan/outline.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

// One slot on each engine, and one to spare so that no engine waits for a slot.
constexpr std::size_t engine_ring_slots = 4;
constexpr std::size_t staging_slots_a_stream = 2;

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
}

// Only the end at which the busier direction stands idle needs small chunks.
Taper taper_for(const Shape& shape) {
  if (bytes_up(shape) >= 2 * bytes_down(shape)) return Taper::falling;
  return bytes_down(shape) >= 2 * bytes_up(shape) ? Taper::rising : Taper::peaked;
}

std::size_t aligning_grain(const Shape& shape) {
  std::size_t grain = 1;
  for (const Array& array : shape.arrays) {
    if (!is_partitioned(array.role)) continue;
    grain = std::max(grain, array_alignment / std::gcd(array_alignment, array.bytes));
  }
  return grain;
}

Plan divide(const Shape& shape, PlanSpec spec) {
  Plan plan{.shape = shape,
            .chunks = partition(shape.items, spec.chunks, spec.taper, aligning_grain(shape))};
  spec.chunks = plan.chunks.size();
  spec.devices = std::min(spec.devices, spec.chunks);
  const std::size_t chunks_a_device = (spec.chunks + spec.devices - 1) / spec.devices;
  spec.streams = uses_engines(spec.schedule) ? std::clamp(spec.streams, engine_streams,
                                                          engine_streams - 1 + chunks_a_device)
                                             : std::min(spec.streams, chunks_a_device);
  if (spec.memory == Memory::staged) {
    // A slot stays with one thread, so threads never wait for each other.
    if (spec.slots == 0) spec.slots = staging_slots_a_stream * spec.streams;
    spec.streams = std::min(spec.streams, spec.slots);
    spec.slots -= spec.slots % spec.streams;
    plan.workers = std::min(spec.streams * spec.devices, spec.chunks);
  } else if (spec.slots == 0) {
    spec.slots = chunks_a_device;
  }
  plan.spec = spec;
  return plan;
}

Plan divide_within_limit(const Shape& shape, PlanSpec spec) {
  const std::size_t finest = std::min(shape.items, most_chunks);
  spec.taper = Taper::even;
  if (spec.slots == 0) {
    spec.slots = uses_engines(spec.schedule) ? engine_ring_slots : spec.streams;
    if (spec.memory == Memory::staged && spec.schedule != Schedule::serial) {
      spec.slots *= staging_slots_a_stream;
    }
  }
  while (true) {
    Plan plan = divide(shape, spec);
    const std::size_t needed = Layout(plan).arena_bytes();
    if (needed <= spec.device_memory) return plan;
    if (spec.chunks < finest) {
      spec.chunks = std::min(finest, spec.chunks + (spec.chunks / 8) + 1);
    } else if (spec.slots > 1) {
      spec.slots /= 2;
    } else {
      throw Unsupported(
          fmt::format("the smallest chunk needs {} of device memory, and the limit is {}",
                      format_bytes(needed), format_bytes(spec.device_memory)));
    }
  }
}

}  // namespace

Plan outline_plan(const Shape& shape, const PlanSpec& spec) {
  validate(shape);
  validate(spec);
  if (const std::string_view reason = unsuitable(shape, spec); !reason.empty()) {
    throw Unsupported(std::string(reason));
  }
  PlanSpec settled = spec;
  if (spec.schedule == Schedule::serial) settled.streams = settled.chunks = settled.devices = 1;
  if (spec.schedule == Schedule::graph) settled.replay = true;
  if (spec.schedule == Schedule::taper && spec.taper == Taper::even) {
    settled.taper = taper_for(shape);
  }
  if (has_role(shape, Role::carried)) settled.devices = 1;

  Plan plan = divide(shape, settled);
  const bool fits = spec.device_memory == 0 || Layout(plan).arena_bytes() <= spec.device_memory;
  if (fits) return plan;
  return divide_within_limit(shape, settled);
}

}  // namespace streamlap
