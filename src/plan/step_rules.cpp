#include "streamlap/detail/plan/step_rules.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "streamlap/detail/plan/tasks.hpp"

namespace streamlap {
namespace {

bool overlap(const Range& first, const Range& second) {
  return first.space == second.space && first.buffer == second.buffer &&
         std::max(first.begin, second.begin) < std::min(first.end(), second.end());
}

std::size_t size_of_buffer(const Plan& plan, const Range& range) {
  if (range.space == Space::device) return plan.arena_bytes;
  if (range.space == Space::staging) return plan.pooled ? slot_bytes(plan) : plan.staging_bytes;
  return host_bytes(plan.shape, plan.shape.arrays[range.buffer], plan.chunks.size());
}

std::string range_fault(const Plan& plan, const Step& step, const Range& range) {
  const std::size_t buffers =
      range.space == Space::host ? plan.shape.arrays.size() : plan.spec.devices;
  if (range.space > Space::staging || range.buffer >= buffers) return "has no such buffer";
  const std::size_t size = size_of_buffer(plan, range);
  if (range.begin > size || range.bytes > size - range.begin) return "reaches past its buffer";
  const std::size_t device = step.lane.on_host ? 0 : plan.device_of(step.lane);
  if (range.space == Space::device && range.buffer != device) {
    return "touches a device that its lane is not on";
  }
  return {};
}

bool kernels_can_address(const Plan& plan, const Range& range) {
  return range.space != Space::host || plan.place_of(range.buffer) != Place::usual ||
         plan.shape.arrays[range.buffer].role == Role::partial;
}

std::string host_copy_fault(const Plan& plan, const Transfer& transfer) {
  const bool inbound = transfer.from.space == Space::host;
  const Range& outer = inbound ? transfer.from : transfer.to;
  const Range& inner = inbound ? transfer.to : transfer.from;
  if (outer.space != Space::host || inner.space != Space::staging) {
    return "does not copy between an array and the staging memory";
  }
  return plan.place_of(outer.buffer) == Place::device ? "copies device memory on the host" : "";
}

std::string crossing_fault(const Plan& plan, const Step& step, const Transfer& transfer) {
  const bool up = step.kind == StepKind::upload;
  const Range& outer = up ? transfer.from : transfer.to;
  if ((up ? transfer.to : transfer.from).space != Space::device || outer.space == Space::device) {
    return "copies in the wrong direction";
  }
  if (step.mover != Mover::kernel || outer.space != Space::host) return {};
  if (plan.shape.arrays[outer.buffer].pitched && plan.place_of(outer.buffer) != Place::mirrored) {
    return "has a kernel move a pitched array";
  }
  return starts_pinned(plan.spec.memory) || kernels_can_address(plan, outer)
             ? ""
             : "has a kernel move memory that is not pinned";
}

std::string copy_fault(const Plan& plan, const Step& step) {
  const bool on_host = step.kind == StepKind::host_copy;
  if (step.mover != Mover::usual && (step.mover == Mover::cached_stores) != on_host) {
    return "has a mover of the wrong kind";
  }
  for (const Transfer& transfer : step.transfers) {
    if (transfer.from.bytes != transfer.to.bytes)
      return "copies between ranges of different lengths";
    std::string fault =
        on_host ? host_copy_fault(plan, transfer) : crossing_fault(plan, step, transfer);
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
  if (packed || (view.space == Space::host && view != wanted)) {
    return fmt::format("does not find its part of '{}'", declared.name);
  }
  if (view.space == Space::host && plan.place_of(array) == Place::device) return {};
  if (plan.spec.memory != Memory::mapped && !kernels_can_address(plan, view)) {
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
  const auto is_whole_ordinary_array = [&](const Range& range) {
    return !kernels_can_address(plan, range) && range.bytes == size_of_buffer(plan, range);
  };
  return plan.spec.memory == Memory::registered &&
                 std::ranges::all_of(step.views, is_whole_ordinary_array)
             ? ""
             : "registers something other than the caller's ordinary arrays";
}

bool copies(StepKind kind) {
  return kind == StepKind::upload || kind == StepKind::download || kind == StepKind::host_copy;
}

std::string lane_fault(const Plan& plan, const Step& step) {
  const Lane lane = step.lane;
  if (lane.index >= (lane.on_host ? plan.workers : plan.streams)) return "has no such lane";
  if (lane.on_host && plan.spec.replay) return "is on the host, where a graph cannot replay it";
  if (step.kind == StepKind::record || step.kind == StepKind::wait) {
    return plan.pooled ? "uses an event in a pooled plan" : "";
  }
  if (plan.pooled && lane.on_host && lane != any_worker) return "names a worker of a pool";
  const bool for_streams = step.kind == StepKind::upload || step.kind == StepKind::compute ||
                           step.kind == StepKind::download;
  return for_streams == lane.on_host ? "is on the wrong kind of lane" : "";
}

// A field that the executor would ignore means that the step is not what its author meant.
std::string stray_field_fault(const Plan& plan, const Step& step) {
  const bool on_event = step.kind == StepKind::record || step.kind == StepKind::wait;
  if (step.kind > StepKind::collect || step.mover > Mover::cached_stores) return "is of no kind";
  if (step.chunk >= plan.chunks.size()) return "has no such chunk";
  if (on_event ? step.event >= plan.events : step.event != 0) return "has no such event";
  if (step.task != 0 && !plan.pooled) return "has a task, in a plan that is not pooled";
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
  if (plan.workers <= plan.collectors || plan.spec.devices == 0) {
    return "the plan has no worker to issue it, or no device";
  }
  if (plan.pooled && (plan.streams != any_stream.index + plan.workers || plan.spec.devices != 1)) {
    return "a pool needs one device, and a stream for the caller's launches and for each worker";
  }
  if (!plan.places.empty() && plan.places.size() != plan.shape.arrays.size()) {
    return "the places do not match the arrays";
  }
  std::size_t next = 0;
  for (const Piece piece : plan.chunks) {
    if (piece.offset != next || piece.count == 0 || piece.count > plan.shape.items - next) {
      return "the chunks are not consecutive";
    }
    next += piece.count;
  }
  return next == plan.shape.items ? "" : "the chunks do not cover the items";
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
