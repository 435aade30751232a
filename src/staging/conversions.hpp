#pragma once

#include <cstddef>
#include <optional>

#include "streamlap/detail/staging/vectorised.hpp"
#include "streamlap/view.hpp"

namespace streamlap {

// Converts `count` values, at any alignment. Returns the number of the first integer that does not
// fit, if there is one. Floating-point values cannot become integers.
std::optional<std::size_t> convert_values(ValueType to_type, std::byte* to, ValueType from_type,
                                          const std::byte* from, std::size_t count,
                                          Stores stores = Stores::cached);

}  // namespace streamlap
