#include "streamlap/detail/support/parallel.hpp"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "streamlap/detail/support/worker_pool.hpp"
#include "streamlap/units.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace streamlap {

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

void cached_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::memcpy(to, from, bytes);
}

void streaming_copy(std::byte* to, const std::byte* from, std::size_t bytes) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t line = 64;
  done = std::min(bytes, -reinterpret_cast<std::uintptr_t>(to) % line);
  std::memcpy(to, from, done);
  for (; done + line <= bytes; done += line) {
    for (std::size_t part = done; part < done + line; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + part)));
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, bytes - done);
}

}  // namespace streamlap
