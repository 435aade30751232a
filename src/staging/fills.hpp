#pragma once

#include <cstddef>
#include <span>

// A fill turns the caller's bytes into a slot's, and a drain does the reverse.
namespace streamlap {

// An array in host memory. `row_bytes` is 0 unless there are gaps between its rows.
struct HostRows {
  std::byte* first = nullptr;
  std::size_t row_bytes = 0;
  std::size_t pitch = 0;
};

// `offset` counts the array's own bytes before those that `staged` holds.
using HostCopy = void (*)(const HostRows& host, std::size_t offset, std::span<std::byte> staged);

// This leaves its destination in this core's cache.
void fill_cached(const HostRows& host, std::size_t offset, std::span<std::byte> staged);
// This pushes it on to the shared cache, where the GPU's reads disturb no core.
void fill_demoted(const HostRows& host, std::size_t offset, std::span<std::byte> staged);
// These use non-temporal stores, which save reading each line before it is overwritten.
void fill_streaming(const HostRows& host, std::size_t offset, std::span<std::byte> staged);
void drain_streaming(const HostRows& host, std::size_t offset, std::span<std::byte> staged);

// A hint to move these bytes from this core's cache to the shared one. Processors that lack it do
// nothing.
void demote(std::span<std::byte> bytes);

}  // namespace streamlap
