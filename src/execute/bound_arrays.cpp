#include "streamlap/detail/execute/bound_arrays.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include <fmt/format.h>

namespace streamlap {
namespace {

std::vector<bool> addressed_directly(const Plan& plan) {
  std::vector<bool> direct(plan.shape.arrays.size(), plan.spec.replay);
  const auto mark = [&](const Range& range) {
    if (range.space == Space::host) direct.at(range.buffer) = true;
  };
  for (const Step& step : plan.steps) {
    if (step.kind == StepKind::compute) std::ranges::for_each(step.views, mark);
    if (step.mover != Mover::kernel) continue;
    for (const auto& [from, to] : step.transfers) mark(step.kind == StepKind::upload ? from : to);
  }
  return direct;
}

std::string_view misplacement(const Plan& plan, Place place, Location location, bool needs_pinned) {
  if (location == Location::other_device) return "is on another device";
  if (place == Place::device) {
    return location == Location::device ? "" : "is not on the device, where the plan expects it";
  }
  if (location == Location::device) {
    const bool host_touches_it = place == Place::mirrored || plan.spec.memory == Memory::staged ||
                                 plan.spec.memory == Memory::registered;
    return host_touches_it ? "is on the device, and the plan expects it in host memory" : "";
  }
  if (needs_pinned && place != Place::mirrored && location != Location::pinned) {
    return "is not pinned, and the plan needs pinned memory";
  }
  return {};
}

}  // namespace

void copy_rows(const HostArray& to, const HostArray& from) {
  const std::size_t row = std::max(to.row_bytes(), from.row_bytes());
  const std::size_t run = row == 0 ? from.bytes() : row;
  for (std::size_t done = 0; done < from.bytes(); done += run) {
    std::memcpy(to.at(done), from.at(done), run);
  }
}

Places places_on_device(const Shape& shape, const HostArrays& arrays) {
  require_match(shape, arrays);
  Places places;
  for (auto given = arrays.begin(); const Array& array : shape.arrays) {
    const bool on_device =
        array.role != Role::partial && locate(given++->data(), 1) == Location::device;
    places.push_back(on_device ? Place::device : Place::usual);
  }
  return places;
}

BoundArrays::BoundArrays(const Plan& plan, const Resources& resources, const HostArrays& arrays)
    : plan_(&plan), given_(arrays), on_device_(plan.shape.arrays.size()) {
  require_match(plan.shape, arrays);
  const std::vector<bool> direct = addressed_directly(plan);
  auto given = arrays.begin();
  auto partial = resources.partials.begin();
  for (const Array& array : plan.shape.arrays) {
    const std::size_t index = results_.size();
    const std::size_t bytes = host_bytes(plan.shape, array, plan.chunks.size());
    if (array.role == Role::partial) {
      addressed_.push_back(results_.emplace_back(HostArray(*partial++).first(bytes)));
      continue;
    }
    const HostArray& own = results_.emplace_back(*given++);
    const Place place = plan.place_of(index);
    const Location location = locate(own.data(), own.extent());
    const bool needs_pinned =
        direct[index] && (plan.spec.replay || !resources.can.reads_pageable_memory);
    if (const auto fault = misplacement(plan, place, location, needs_pinned); !fault.empty()) {
      throw std::invalid_argument(
          fmt::format("array '{}' {} ({})", array.name, fault, describe(plan.spec)));
    }
    on_device_[index] = location == Location::device;
    const bool mirrored = place == Place::mirrored;
    addressed_.push_back(mirrored ? HostArray(resources.mirrors[index]).first(bytes) : own);
    if (direct[index] && !mirrored)
      allocations_.emplace_back(own.data(), allocation_id(own.data()));
  }
}

bool BoundArrays::are(const HostArrays& arrays) const {
  return arrays == given_ && std::ranges::all_of(allocations_, [](const auto& known) {
           return allocation_id(known.first) == known.second;
         });
}

void BoundArrays::begin_run() {
  for (std::size_t index = 0; const Array& array : plan_->shape.arrays) {
    if (array.role == Role::packed) results_[index] = results_[index].first(0);
    if (plan_->place_of(index) == Place::mirrored && goes_up(array.role)) {
      copy_rows(addressed_[index], results_[index]);
    }
    ++index;
  }
}

void BoundArrays::end_run() const {
  for (std::size_t index = 0; const Array& array : plan_->shape.arrays) {
    if (plan_->place_of(index) == Place::mirrored && is_written(array.role)) {
      copy_rows(results_[index], addressed_[index].first(results_[index].bytes()));
    }
    ++index;
  }
}

std::byte* BoundArrays::append(std::size_t array, std::size_t bytes) {
  const std::size_t before = results_[array].bytes();
  results_[array] = results_[array].first(before + bytes);
  return addressed_[array].at(before);
}

}  // namespace streamlap
