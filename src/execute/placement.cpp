#include "streamlap/detail/execute/placement.hpp"

#include <algorithm>
#include <cstdint>
#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/staging/fills.hpp"

namespace streamlap {
namespace {

bool is_aligned(const HostArray& array) {
  return (reinterpret_cast<std::uintptr_t>(array.data()) | array.pitch()) % launch_alignment == 0;
}

std::string_view misplacement(const Plan& plan, const Step& step, std::size_t array, Place found) {
  const Place planned = plan.place_of(array);
  if (step.kind == StepKind::compute) {
    if (found == planned || (found == Place::pinned && planned == Place::pageable)) return {};
    if (planned == Place::device) return "is not on the device, where the plan expects it";
    return found == Place::pageable ? "is not pinned, and the plan needs pinned memory"
                                    : "is on the device, and the plan expects it in host memory";
  }
  if (step.kind == StepKind::register_memory && found != Place::pageable &&
      !capabilities().reads_pageable_memory) {
    return "is not pageable, so it cannot be registered";
  }
  const bool needs_pinned = step.mover == Mover::kernel || plan.spec.replay;
  return needs_pinned && found == Place::pageable && !is_staged(plan, array)
             ? "is not pinned, and the plan needs pinned memory"
             : "";
}

}  // namespace

Place locate(const HostArray& array, std::string_view name) {
  const Allocation allocation = allocation_at(array.data());
  if (array.layout() != nullptr) {
    if (allocation.type != cudaMemoryTypeDevice) return Place::pageable;
    throw std::invalid_argument(
        fmt::format("array '{}' is a view of device memory, and has to be contiguous there", name));
  }
  if (allocation.type == cudaMemoryTypeManaged) return Place::copied;
  if (allocation.type == cudaMemoryTypeDevice) {
    if (allocation.device == current_device()) return Place::device;
    throw std::invalid_argument(fmt::format("array '{}' is on another device", name));
  }
  if (allocation.type == cudaMemoryTypeHost) {
    const bool whole = allocation.holds(array.data(), array.extent());
    return whole && allocation.addressable ? Place::pinned : Place::pageable;
  }
  // Such a GPU reads any host memory at full speed.
  return device_attribute(cudaDevAttrPageableMemoryAccessUsesHostPageTables) != 0 ? Place::pinned
                                                                                  : Place::pageable;
}

Places locate(const Shape& shape, const HostArrays& arrays) {
  Places places;
  places.reserve(shape.arrays.size());
  for (auto given = arrays.begin(); const Array& array : shape.arrays) {
    if (array.role == Role::partial) {
      places.push_back(Place::pinned);
      continue;
    }
    const HostArray& own = *given++;
    const Place place = locate(own, array.name);
    const bool is_output_too = array.role == Role::in && [&] {
      auto other = arrays.begin();
      return std::ranges::any_of(shape.arrays, [&](const Array& declared) {
        return declared.role != Role::partial && other++->data() == own.data() &&
               is_written(declared.role);
      });
    }();
    const bool may_be_direct =
        is_partitioned(array.role) || (array.role == Role::shared && place == Place::device);
    const bool tells =
        may_be_direct && place != Place::pageable && (is_output_too || !is_aligned(own));
    places.push_back(tells ? Place::copied : place);
  }
  return places;
}

std::optional<Places> with_needed_copies(const Plan& plan, const Places& found) {
  std::optional<Places> places;
  for (const Step& step : plan.steps) {
    for (const Range& view : step.views) {
      if (view.space != Space::host || found.at(view.buffer) != Place::copied) continue;
      if (!places) places.emplace(plan.places).resize(found.size());
      places->at(view.buffer) = Place::copied;
    }
  }
  return places;
}

void require_servable(const Plan& plan, const Places& found) {
  for (const Step& step : plan.steps) {
    const auto require = [&](const Range& range) {
      if (range.space != Space::host) return;
      const std::string_view fault = misplacement(plan, step, range.buffer, found.at(range.buffer));
      if (fault.empty()) return;
      throw std::invalid_argument(fmt::format(
          "array '{}' {} ({})", plan.shape.arrays[range.buffer].name, fault, describe(plan.spec)));
    };
    std::ranges::for_each(step.views, require);
    for (const auto& [from, to] : step.transfers)
      require(step.kind == StepKind::upload ? from : to);
  }
}

void copy_array_async(const HostArray& to, const HostArray& from, cudaStream_t stream) {
  if (from.layout() != nullptr) {
    synchronize_stream(stream);
    return fill_cached(from, 0, to.as<std::byte>());
  }
  const std::size_t row = std::max(to.row_bytes(), from.row_bytes());
  if (row == 0) return copy_in_parts(to.data(), from.data(), from.bytes(), stream);
  const auto is_one_range = [](const HostArray& array) {
    const Allocation known = allocation_at(array.data());
    return known.type != cudaMemoryTypeHost || known.holds(array.data(), array.extent());
  };
  if (!is_one_range(to) || !is_one_range(from)) {
    for (std::size_t done = 0; done < from.bytes(); done += row)
      copy_in_parts(to.at(done), from.at(done), row, stream);
    return;
  }
  check(cudaMemcpy2DAsync(to.data(), std::max(row, to.pitch()), from.data(),
                          std::max(row, from.pitch()), row, from.bytes() / row, cudaMemcpyDefault,
                          stream),
        "cudaMemcpy2DAsync");
}

}  // namespace streamlap
