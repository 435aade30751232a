#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "streamlap/profile.hpp"

namespace streamlap {

// Fills in the profile's rates. The buffers have one size, and each direction takes half of it.
// A link keeps a pace for some tenths of a second and then takes another, so it is sampled before
// and after each of `pauses` calls of `meanwhile`.
void measure_link_rates(MachineProfile& profile, std::span<std::byte> pinned,
                        std::span<std::byte> device, int pauses,
                        const std::function<void()>& meanwhile);

}  // namespace streamlap
