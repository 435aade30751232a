#include <stdexcept>

#include <fmt/format.h>

#include "streamlap/shape.hpp"

namespace streamlap {

std::vector<Array> callers_arrays(const Shape& shape) {
  std::vector<Array> arrays = shape.arrays;
  std::erase_if(arrays, [](const Array& array) { return array.role == Role::partial; });
  return arrays;
}

void require_match(const Shape& shape, const HostArrays& arrays) {
  const std::vector<Array> declared = callers_arrays(shape);
  if (arrays.size() != declared.size()) {
    throw std::invalid_argument(fmt::format("the workload takes {} arrays, and was given {}",
                                            declared.size(), arrays.size()));
  }
  for (std::size_t index = 0; index < arrays.size(); ++index) {
    const Array& array = declared[index];
    if (arrays[index].bytes() != host_bytes(shape, array)) {
      throw std::invalid_argument(fmt::format("array '{}' needs {} bytes, and was given {}",
                                              array.name, host_bytes(shape, array),
                                              arrays[index].bytes()));
    }
    if (comes_down(array.role) && !arrays[index].writable()) {
      throw std::invalid_argument(
          fmt::format("array '{}' is an output, and was given as const", array.name));
    }
  }
}

}  // namespace streamlap
