#pragma once

#include <cstddef>
#include <span>

#include "streamlap/profile.hpp"

namespace streamlap {

// Fills in the profile's rates. The buffers have one size, and each direction takes half of it.
void measure_link_rates(MachineProfile& profile, std::span<std::byte> pinned,
                        std::span<std::byte> device);

}  // namespace streamlap
