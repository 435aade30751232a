#pragma once

#include <cstddef>
#include <span>

#include "streamlap/detail/staging/vectorised.hpp"
#include "streamlap/shape.hpp"

// Copies between a host array's own bytes, wherever they lie, and contiguous ones. Nothing is
// converted: `offset` counts bytes of the host's type, from the first of the whole view.
namespace streamlap {

bool has_short_runs(const HostArray& host);
void read_runs(const HostArray& host, std::size_t offset, std::span<std::byte> to, Stores stores);
void write_runs(const HostArray& host, std::size_t offset, std::span<std::byte> from);

}  // namespace streamlap
