#pragma once

#include <optional>

#include "streamlap/detail/timing/intervals.hpp"

namespace streamlap {

// The share of a multiprocessor's threads that such a kernel can keep resident on this device.
std::optional<double> theoretical_occupancy(const KernelResources& kernel);

}  // namespace streamlap
