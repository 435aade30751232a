#include "streamlap/detail/plan/step_rules.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace streamlap {
namespace {

bool overlap(const Range& first, const Range& second) {
  return first.space == second.space && first.buffer == second.buffer &&
         std::max(first.begin, second.begin) < std::min(first.end(), second.end());
}

std::size_t size_of_buffer(const Plan& plan, const Range& range) {
  if (range.space == Space::device) return plan.arena_bytes;
  return host_bytes(plan.shape, plan.shape.arrays[range.buffer], plan.chunks.size());
}

std::string range_fault(const Plan& plan, const Step& step, const Range& range) {
  const std::size_t buffers =
      range.space == Space::host ? plan.shape.arrays.size() : plan.spec.devices;
  if (range.space > Space::device || range.buffer >= buffers) return "has no such buffer";
  const std::size_t size = size_of_buffer(plan, range);
  if (range.begin > size || range.bytes > size - range.begin) return "reaches past its buffer";
  const std::size_t device = step.lane.on_host ? 0 : plan.device_of(step.lane);
  if (range.space == Space::device && range.buffer != device) {
    return "touches a device that its lane is not on";
  }
  return {};
}

std::string crossing_fault(const Plan& plan, const Step& step, const Transfer& transfer) {
  const bool up = step.kind == StepKind::upload;
  const Range& outer = up ? transfer.from : transfer.to;
  if ((up ? transfer.to : transfer.from).space != Space::device || outer.space == Space::device) {
    return "copies in the wrong direction";
  }
  const bool addressable =
      plan.place_of(outer.buffer) != Place::pageable || is_staged(plan, outer.buffer);
  return step.mover != Mover::kernel || addressable ? ""
                                                    : "has a kernel move memory that is not pinned";
}

std::string copy_fault(const Plan& plan, const Step& step) {
  for (const Transfer& transfer : step.transfers) {
    if (transfer.from.bytes != transfer.to.bytes)
      return "copies between ranges of different lengths";
    std::string fault = crossing_fault(plan, step, transfer);
    if (!fault.empty()) return fault;
    const auto collides = [&](const Transfer& other) {
      return overlap(transfer.to, other.from) ||
             (&other != &transfer && overlap(transfer.to, other.to));
    };
    if (std::ranges::any_of(step.transfers, collides)) return "has transfers that overlap";
  }
  return {};
}

std::string view_fault(const Plan& plan, const Step& step, std::size_t array) {
  const Array& declared = plan.shape.arrays[array];
  const Range& view = step.views[array];
  const Range wanted = host_range(plan, step.chunk, array);
  const bool packed = declared.role == Role::packed;
  if (view.bytes != wanted.bytes + (packed ? packed_header_bytes : 0)) {
    return fmt::format("has the wrong length of '{}'", declared.name);
  }
  if (view.space == Space::device) return {};
  if (packed || view != wanted) {
    return fmt::format("does not find its part of '{}'", declared.name);
  }
  if (plan.place_of(array) == Place::device) return {};
  if (plan.place_of(array) == Place::copied ||
      (plan.spec.memory != Memory::mapped && plan.spec.memory != Memory::staged)) {
    return "computes on host memory that is not mapped";
  }
  return plan.shape.mappable ? "" : "computes on host memory, which the workload does not take";
}

std::string compute_fault(const Plan& plan, const Step& step) {
  const std::size_t arrays = plan.shape.arrays.size();
  if (step.views.size() != arrays + 1) return "does not match the workload";
  const Range& scratch = step.views.back();
  if (scratch.space != Space::device ||
      scratch.bytes < scratch_bytes(plan.shape, plan.chunks[step.chunk])) {
    return "has less scratch on the device than was declared";
  }
  for (std::size_t array = 0; array < arrays; ++array) {
    if (std::string fault = view_fault(plan, step, array); !fault.empty()) return fault;
    for (std::size_t other = array + 1; other <= arrays; ++other) {
      if (overlap(step.views[array], step.views[other])) return "has views that overlap";
    }
  }
  return {};
}

std::string registration_fault(const Plan& plan, const Step& step) {
  const auto is_whole_pageable_array = [&](const Range& range) {
    return range.space == Space::host && plan.place_of(range.buffer) == Place::pageable &&
           range.bytes == size_of_buffer(plan, range);
  };
  return plan.spec.memory == Memory::registered &&
                 std::ranges::all_of(step.views, is_whole_pageable_array)
             ? ""
             : "registers something other than the caller's pageable arrays";
}

bool copies(StepKind kind) { return kind == StepKind::upload || kind == StepKind::download; }

std::string lane_fault(const Plan& plan, const Step& step) {
  const Lane lane = step.lane;
  if (lane.index >= (lane.on_host ? 1 : plan.streams)) return "has no such lane";
  if (lane.on_host && plan.spec.replay) return "is on the host, where a graph cannot replay it";
  if (step.kind == StepKind::wait) return {};
  const bool for_streams = step.kind == StepKind::upload || step.kind == StepKind::compute ||
                           step.kind == StepKind::download || step.kind == StepKind::record;
  return for_streams == lane.on_host ? "is on the wrong kind of lane" : "";
}

// A field that the executor would ignore means that the step is not what its author meant.
std::string stray_field_fault(const Plan& plan, const Step& step) {
  const bool on_event = step.kind == StepKind::record || step.kind == StepKind::wait;
  if (step.kind > StepKind::collect || step.mover > Mover::kernel) return "is of no kind";
  if (step.chunk >= plan.chunks.size()) return "has no such chunk";
  if (on_event ? step.event >= plan.events : step.event != 0) return "has no such event";
  if (!copies(step.kind) && (!step.transfers.empty() || step.mover != Mover::usual)) {
    return "has transfers or a mover, and is no copy";
  }
  if ((copies(step.kind) || on_event) && !step.views.empty()) return "has views that it cannot use";
  if (!std::isfinite(step.gbps) || step.gbps < 0 ||
      (step.gbps > 0 && step.mover != Mover::kernel)) {
    return "has a pace that it cannot keep";
  }
  return {};
}

}  // namespace

std::string outline_fault(const Plan& plan) try {
  validate(plan.shape);
  if (plan.spec.devices == 0) return "the plan has no device";
  if (!plan.places.empty() && plan.places.size() != plan.shape.arrays.size()) {
    return "the places do not match the arrays";
  }
  std::size_t next = plan.covered().offset;
  for (const Piece piece : plan.chunks) {
    if (piece.offset != next || piece.count == 0 ||
        piece.count > plan.shape.items - std::min(next, plan.shape.items)) {
      return "the chunks are not consecutive";
    }
    next += piece.count;
  }
  return next == plan.covered().offset + plan.covered().count ? ""
                                                              : "the chunks do not cover the items";
} catch (const std::invalid_argument& error) {
  return error.what();
}

std::string step_fault(const Plan& plan, const Step& step) {
  for (const auto rule : {stray_field_fault, lane_fault}) {
    if (std::string fault = rule(plan, step); !fault.empty()) return fault;
  }
  std::vector<Range> ranges = step.views;
  for (const auto& [from, to] : step.transfers) ranges.insert(ranges.end(), {from, to});
  for (const Range& range : ranges) {
    if (std::string fault = range_fault(plan, step, range); !fault.empty()) return fault;
  }
  if (copies(step.kind)) return copy_fault(plan, step);
  if (step.kind == StepKind::compute) return compute_fault(plan, step);
  const bool registers =
      step.kind == StepKind::register_memory || step.kind == StepKind::unregister_memory;
  return registers ? registration_fault(plan, step) : "";
}

}  // namespace streamlap
