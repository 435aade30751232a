#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "streamlap/detail/model/fit.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// One sample of each kind of traffic that a profile describes. They are taken in turn, so that all
// are of the same stretch of time, and no buffer stays in a cache.
using LinkRound = std::array<Rates, 10>;

// The size for each of the two buffers below, within a limit on the device's memory, or 0 for none.
// Throws `Unsupported` if there is too little.
std::size_t link_buffer_bytes(std::size_t device_memory);

// The buffers have one size, and each direction takes half of it. Paced downloads take their rate
// from `d2h_gbps`, the link's own.
LinkRound sample_link(std::span<std::byte> pinned, std::span<std::byte> device, double d2h_gbps);

// Needs at least one round.
void set_link_rates(MachineProfile& profile, std::span<const LinkRound> rounds);

}  // namespace streamlap
