#include <cstdint>
#include <stdexcept>
#include <utility>

#include <fmt/format.h>

#include "streamlap/detail/plan/view_layout.hpp"
#include "streamlap/shape.hpp"

namespace streamlap {
namespace {

std::uintptr_t address_of(const HostArray& array) {
  return reinterpret_cast<std::uintptr_t>(array.data());
}

using Given = std::pair<const Array*, const HostArray*>;

std::vector<Given> paired(const Shape& shape, const HostArrays& arrays) {
  std::vector<const Array*> declared;
  for (const Array& array : shape.arrays) {
    if (array.role != Role::partial) declared.push_back(&array);
  }
  if (arrays.size() != declared.size()) {
    throw std::invalid_argument(fmt::format("the workload takes {} arrays, and was given {}",
                                            declared.size(), arrays.size()));
  }
  std::vector<Given> pairs;
  pairs.reserve(arrays.size());
  for (const Array* array : declared) pairs.emplace_back(array, &arrays[pairs.size()]);
  return pairs;
}

void require_fit(const Shape& shape, const Array& array, const HostArray& given) {
  const auto refuse = [&](std::string_view fault) {
    throw std::invalid_argument(fmt::format("array '{}' {}", array.name, fault));
  };
  if (given.bytes() != host_bytes(shape, array)) {
    refuse(
        fmt::format("needs {} bytes, and was given {}", host_bytes(shape, array), given.bytes()));
  }
  if (given.data() == nullptr && given.bytes() != 0) refuse("is a null pointer");
  if (is_written(array.role) && !given.writable()) refuse("is an output, and was given as const");
  if (const ViewLayout* layout = given.layout()) {
    const std::string fault = view_fault(given, goes_up(array.role), is_written(array.role));
    if (!fault.empty()) refuse(fault);
    const std::size_t unit = array.role == Role::packed ? array.value_bytes : array.bytes;
    if (layout->converts() && unit % layout->slot_bytes != 0)
      refuse(fmt::format("is not declared as whole values of {}", name_of(layout->slot_type)));
  }
  if (given.pitch() == 0) return;
  if (!array.pitched) refuse("has gaps between its rows, and is not declared as pitched");
  require_row_bytes(array, given.row_bytes());
}

void for_each_overlap(const std::vector<Given>& pairs, auto&& visit) {
  for (const Given& output : pairs) {
    if (!is_written(output.first->role)) continue;
    for (const Given& other : pairs) {
      if (&other != &output && overlap(*output.second, *other.second)) visit(output, other);
    }
  }
}

// A chunk reads its items before it writes them, so only then can no chunk spoil another's input.
void require_same_items(const Given& output, const Given& other) {
  const auto refuse = [&](std::string_view fault) {
    throw std::invalid_argument(
        fmt::format("output '{}' overlaps '{}', {}", output.first->name, other.first->name, fault));
  };
  if (is_written(other.first->role)) refuse("which is an output too");
  if (other.first->halo > 0) refuse("an input with a halo");
  if (other.first->role != Role::in) refuse("which every chunk reads");
  if (output.first->role == Role::packed || !output.second->has_places_of(*other.second) ||
      output.first->bytes != other.first->bytes) {
    refuse("and their items do not coincide");
  }
}

}  // namespace

HostArray HostArray::with_pitch(std::size_t row_bytes, std::size_t pitch) const {
  if (pitch < row_bytes) {
    throw std::invalid_argument(
        fmt::format("a pitch of {} bytes is shorter than a row of {}", pitch, row_bytes));
  }
  HostArray rows = *this;
  if (pitch > row_bytes && bytes_ > row_bytes) {
    rows.row_bytes_ = row_bytes;
    rows.pitch_ = pitch;
  }
  return rows;
}

bool overlap(const HostArray& first, const HostArray& second) {
  HostArray low = first.hull();
  HostArray high = second.hull();
  if (address_of(low) > address_of(high)) std::swap(low, high);
  const std::size_t distance = address_of(high) - address_of(low);
  if (distance >= low.extent() || high.bytes() == 0) return false;
  if (low.pitch() == 0) return true;
  // Such as two windows side by side in one image.
  const std::size_t row_bytes = high.pitch() == 0 ? high.bytes() : high.row_bytes();
  for (std::size_t row = 0; row < high.bytes() / row_bytes; ++row) {
    const std::size_t begin = distance + (row * high.pitch());
    if (begin >= low.extent()) break;
    const std::size_t column = begin % low.pitch();
    if (column < low.row_bytes() || column + row_bytes > low.pitch()) return true;
    if (high.pitch() == low.pitch()) break;
  }
  return false;
}

void require_match(const Shape& shape, const HostArrays& arrays) {
  const std::vector<Given> pairs = paired(shape, arrays);
  for (const auto& [array, given] : pairs) require_fit(shape, *array, *given);
  for_each_overlap(pairs, require_same_items);
}

void require_row_bytes(const Array& array, std::size_t row_bytes) {
  if (row_bytes == array.bytes) return;
  throw std::invalid_argument(fmt::format("array '{}' needs rows of {} bytes, and was given {}",
                                          array.name, array.bytes, row_bytes));
}

bool works_in_place(const Shape& shape, const HostArrays& arrays) {
  bool found = has_role(shape, Role::in_out) || has_role(shape, Role::state);
  for_each_overlap(paired(shape, arrays), [&](const Given&, const Given&) { found = true; });
  return found;
}

}  // namespace streamlap
