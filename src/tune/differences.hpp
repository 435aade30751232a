#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "streamlap/tune.hpp"

namespace streamlap {

// What outputs and device memory hold before a run that is checked.
inline constexpr std::byte unwritten_byte{0xC7};

// The offset of the first value that differs. What the reference run left unwritten is not
// compared.
std::optional<std::size_t> first_difference(std::span<const std::byte> expected,
                                            std::span<const std::byte> actual, Number number,
                                            const std::optional<Tolerance>& tolerance);

}  // namespace streamlap
