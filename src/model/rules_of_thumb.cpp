#include "streamlap/detail/model/rules_of_thumb.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "streamlap/detail/plan/schedules.hpp"

namespace streamlap {
namespace {

// More threads than this only queue for the driver's lock.
constexpr std::size_t most_threads = 16;
constexpr std::size_t least_bytes_a_thread = 384 * kibi;
constexpr std::size_t smallest_piece = 128 * kibi;
constexpr std::size_t largest_piece = 1 * mebi;
// The inputs of two such slots fit a core's own cache, and smaller ones cost too many launches.
constexpr std::size_t mapped_slot_bytes = 1152 * kibi;
constexpr std::size_t copied_slot_bytes = 3 * mebi;
// From here on, a longer run teaches the tuner nothing new.
constexpr std::size_t enough_traffic = 128 * mebi;
constexpr std::size_t enough_items = 4;
// A choice made on this much less data says little.
constexpr double too_much_longer = 4;
constexpr std::size_t long_ring = 8;

std::size_t traffic_of(const Shape& shape) { return bytes_up(shape) + bytes_down(shape); }

std::size_t bytes_an_item(const Shape& shape) {
  std::size_t bytes = shape.scratch_per_item;
  for (const Array& array : shape.arrays) {
    if (is_partitioned(array.role) || array.role == Role::packed) bytes += array.bytes;
  }
  return std::max<std::size_t>(bytes, 1);
}

std::size_t whole_chunks(double chunks) {
  return static_cast<std::size_t>(std::clamp(std::round(chunks), 1.0, double{most_chunks}));
}

// The first and the last chunk overlap nothing, and every chunk costs some calls, so the best count
// grows with the root of the size.
std::size_t usual_chunks(const Shape& shape) {
  constexpr double bytes_of_one_chunk = 256 * kibi;
  return whole_chunks(std::sqrt(static_cast<double>(traffic_of(shape)) / bytes_of_one_chunk));
}

std::size_t useful_threads(std::size_t traffic, std::size_t threads) {
  return std::clamp<std::size_t>(traffic / least_bytes_a_thread, 1,
                                 std::clamp<std::size_t>(threads, 1, most_threads));
}

PlanSpec within(const PlanSpec& limits, Schedule schedule, Memory memory) {
  return {.schedule = schedule,
          .memory = memory,
          .devices = limits.devices,
          .device_memory = limits.device_memory,
          .pinned_memory = limits.pinned_memory};
}

PlanSpec slots_spec(Schedule schedule, const Shape& shape, const PlanSpec& limits,
                    std::size_t threads, std::size_t slot_bytes) {
  PlanSpec spec = within(limits, schedule, Memory::staged);
  spec.streams = useful_threads(traffic_of(shape), threads / limits.devices);
  // The same number for every thread.
  const std::size_t rounds =
      (traffic_of(shape) - 1 + (slot_bytes * spec.streams)) / (slot_bytes * spec.streams);
  spec.chunks = std::clamp<std::size_t>(rounds * spec.streams, 1, most_chunks);
  return spec;
}

}  // namespace

PlanSpec pieces_spec(const Shape& shape, const PlanSpec& limits, std::size_t threads) {
  PlanSpec spec = within(limits, Schedule::pieces, Memory::staged);
  spec.streams = useful_threads(traffic_of(shape), threads);
  spec.chunks = usual_chunks(shape);
  spec.piece_bytes = std::clamp(std::bit_floor(traffic_of(shape) / (2 * spec.streams)),
                                smallest_piece, largest_piece);
  return spec;
}

PlanSpec mapped_slots_spec(const Shape& shape, const PlanSpec& limits, std::size_t threads) {
  return slots_spec(Schedule::zero_copy, shape, limits, threads, mapped_slot_bytes);
}

PlanSpec copying_spec(std::size_t bytes, std::size_t threads) {
  PlanSpec spec = pieces_spec({bytes, {{"", Role::in, 1}}}, {}, threads);
  spec.chunks = 1;
  return spec;
}

std::vector<PlanSpec> staged_specs(const Shape& shape, const PlanSpec& limits,
                                   std::size_t threads) {
  std::vector<PlanSpec> specs;
  const std::size_t all = useful_threads(traffic_of(shape), threads);
  const std::size_t half = (all + 1) / 2;
  // Whole chunks are staged by threads that also launch them.
  const std::size_t launchers = shape.concurrent_launches ? all : 1;
  if (shape.mappable && launchers == all) specs.push_back(mapped_slots_spec(shape, limits, all));
  const PlanSpec pieces = specs.emplace_back(pieces_spec(shape, limits, all));
  specs.emplace_back(pieces).chunks = (pieces.chunks + 2) / 3;
  specs.emplace_back(pieces).piece_bytes /= 2;
  specs.emplace_back(pieces).piece_bytes *= 2;
  specs.emplace_back(pieces).chunks = 1;
  specs.push_back(pieces_spec(shape, limits, half));
  specs.push_back(pieces_spec(shape, limits, (all + half) / 2));
  if (shape.mappable && shape.concurrent_launches) {
    for (const std::size_t bytes : {mapped_slot_bytes * 2 / 3, mapped_slot_bytes * 4 / 3})
      specs.push_back(slots_spec(Schedule::zero_copy, shape, limits, all, bytes));
    specs.push_back(mapped_slots_spec(shape, limits, (all + half) / 2));
    specs.push_back(mapped_slots_spec(shape, limits, half));
  }
  if (shape.mappable && launchers != all && all <= 4)
    specs.push_back(mapped_slots_spec(shape, limits, 1));
  if (launchers == all || limits.devices > 1) {
    specs.push_back(slots_spec(Schedule::depth, shape, limits, threads, copied_slot_bytes));
  }
  return specs;
}

PlanSpec spec_for_length(const Choice& choice, const Shape& shape, std::size_t threads) {
  PlanSpec spec = choice.spec;
  if (shape.items == choice.items || !choice.divisible) return spec;
  const double ratio = static_cast<double>(shape.items) / static_cast<double>(choice.items);
  const ScheduleRow& row = row_of(spec.schedule);
  if (ratio > too_much_longer && choice.items < items_to_tune_on(shape)) {
    if (!starts_pinned(spec.memory)) return pieces_spec(shape, spec, threads);
    spec = within(spec, Schedule::engines, Memory::pinned);
    spec.chunks = usual_chunks(shape);
  } else if (spec.chunks > 1) {
    // Slots that were chosen to fit the cache must not grow.
    const bool keeps_size =
        ratio > 1 && spec.memory == Memory::staged && row.streams != StreamUse::by_thread;
    spec.chunks =
        whole_chunks(static_cast<double>(spec.chunks) * (keeps_size ? ratio : std::sqrt(ratio)));
  } else if (spec.schedule == Schedule::pieces) {
    // One chunk won at its own size. A far larger one would overlap nothing, and fill the device.
    spec.chunks = whole_chunks(ratio);
  }
  // A long run leaves the device's memory to the rest of the program.
  if (traffic_of(shape) > enough_traffic && spec.memory != Memory::staged && !row.tapers)
    spec.slots = long_ring;
  return spec;
}

std::size_t items_to_tune_on(const Shape& shape) {
  return std::min(shape.items, std::max(enough_items, enough_traffic / bytes_an_item(shape)));
}

}  // namespace streamlap
