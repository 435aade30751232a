#pragma once

#include <cstddef>
#include <span>

#include "streamlap/shape.hpp"

// A fill turns the caller's bytes into a slot's, and a drain does the reverse. Both follow a
// view's strides and indices, and convert its values.
namespace streamlap {

// `offset` counts the array's bytes on the device before those that `staged` holds.
using HostCopy = void (*)(const HostArray& host, std::size_t offset, std::span<std::byte> staged);

// This leaves its destination in this core's cache.
void fill_cached(const HostArray& host, std::size_t offset, std::span<std::byte> staged);
// This pushes it on to the shared cache, where the GPU's reads disturb no core.
void fill_demoted(const HostArray& host, std::size_t offset, std::span<std::byte> staged);
// These use non-temporal stores, which save reading each line before it is overwritten.
void fill_streaming(const HostArray& host, std::size_t offset, std::span<std::byte> staged);
void drain_streaming(const HostArray& host, std::size_t offset, std::span<std::byte> staged);

// Throws what a fill of the whole array would.
void require_readable(const HostArray& host);

// A hint to move these bytes from this core's cache to the shared one. Processors that lack it do
// nothing.
void demote(std::span<std::byte> bytes);

}  // namespace streamlap
