#include "streamlap/detail/support/parallel.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "streamlap/detail/support/worker_pool.hpp"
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
  _mm_sfence();
  return done;
}
#endif

}  // namespace

void in_parallel(std::size_t count, const std::function<void(std::size_t, std::size_t)>& work,
                 std::size_t least) {
  if (count == 0) return;
  const std::size_t workers = std::clamp<std::size_t>(count / least, 1, usable_cores());
  const auto start = [&](std::size_t worker) {
    return (worker * (count / workers)) + std::min(worker, count % workers);
  };
  WorkerPool(workers).run([&](std::size_t worker) { work(start(worker), start(worker + 1)); });
}

void parallel_copy(std::span<std::byte> to, std::span<const std::byte> from) {
  in_parallel(
      to.size(),
      [&](std::size_t begin, std::size_t end) {
        std::memcpy(&to[begin], &from[begin], end - begin);
      },
      4 * mebi);
}

void parallel_fill(std::span<std::byte> bytes, std::byte value) {
  in_parallel(
      bytes.size(),
      [&](std::size_t begin, std::size_t end) {
        std::memset(&bytes[begin], static_cast<int>(value), end - begin);
      },
      4 * mebi);
}

// The C library's string moves write whole lines without reading them first, which counts since the
// GPU has taken a slot's lines from this core. It would send a long copy past the cache.
void cached_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  constexpr std::size_t block = 256 * kibi;
  for (std::size_t done = 0; done < bytes; done += block)
    std::memcpy(to + done, from + done, std::min(block, bytes - done));
}

void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) done = stream_strides(to, from, bytes);
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace streamlap
