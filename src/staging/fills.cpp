#include "streamlap/detail/staging/fills.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "streamlap/units.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace streamlap {
namespace {

#ifdef __x86_64__
constexpr std::size_t stride = 128;

[[gnu::target("avx2")]] void stream_stride(std::byte* to, const std::byte* from) {
#pragma GCC unroll 4
  for (std::size_t part = 0; part < stride; part += sizeof(__m256i)) {
    _mm256_stream_si256(reinterpret_cast<__m256i*>(to + part),
                        _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from + part)));
  }
}

// A core's prefetcher follows each page by itself, so four at once keep more lines in flight.
[[gnu::target("avx2")]] std::size_t stream_strides(std::byte* to, const std::byte* from,
                                                   std::size_t bytes) {
  constexpr std::size_t page = 4 * kibi;
  constexpr std::size_t block = 4 * page;
  std::size_t done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % stride);
  std::memcpy(to, from, done);
  for (; done + block <= bytes; done += block) {
    for (std::size_t first = done; first < done + page; first += stride) {
      for (std::size_t at = first; at < done + block; at += page) stream_stride(to + at, from + at);
    }
  }
  for (; done + stride <= bytes; done += stride) stream_stride(to + done, from + done);
  return done;
}
#endif

void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = stream_strides(to, from, bytes);
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

// No later store may announce non-temporal ones that are still on their way.
void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Calls `copy(in the array, in the slot, bytes)` for each contiguous run.
void for_each_run(const HostRows& host, std::size_t offset, std::span<std::byte> staged,
                  auto copy) {
  const std::size_t row = host.row_bytes;
  if (row == 0) return copy(host.first + offset, staged.data(), staged.size());
  std::byte* start = host.first + (offset / row * host.pitch);
  for (std::size_t column = offset % row; !staged.empty(); column = 0, start += host.pitch) {
    const std::size_t run = std::min(staged.size(), row - column);
    copy(start + column, staged.data(), run);
    staged = staged.subspan(run);
  }
}

}  // namespace

// The C library's string moves write whole lines without reading them first, which counts since the
// GPU has taken a slot's lines from this core.
void fill_cached(const HostRows& host, std::size_t offset, std::span<std::byte> staged) {
  for_each_run(host, offset, staged, [](std::byte* array, std::byte* slot, std::size_t bytes) {
    std::memcpy(slot, array, bytes);
  });
}

void fill_streaming(const HostRows& host, std::size_t offset, std::span<std::byte> staged) {
  for_each_run(host, offset, staged, [](std::byte* array, std::byte* slot, std::size_t bytes) {
    streaming_copy(slot, array, bytes);
  });
  finish_streaming();
}

void drain_streaming(const HostRows& host, std::size_t offset, std::span<std::byte> staged) {
  for_each_run(host, offset, staged, streaming_copy);
  finish_streaming();
}

void fill_demoted(const HostRows& host, std::size_t offset, std::span<std::byte> staged) {
  fill_cached(host, offset, staged);
  demote(staged);
}

#ifdef __x86_64__
[[gnu::target("cldemote")]] void demote(std::span<std::byte> bytes) {
  constexpr std::size_t line = 64;
  for (std::size_t at = 0; at < bytes.size(); at += line) _cldemote(&bytes[at]);
}
#else
void demote(std::span<std::byte> /*bytes*/) {}
#endif

}  // namespace streamlap
