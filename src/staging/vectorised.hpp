#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

// A plain loop is compiled for each instruction set, and the processor's best is chosen at run
// time. On other processors than x86-64, the compiler's default has vectors already.
namespace streamlap {

enum class InstructionSet : std::uint8_t { baseline, avx2, avx512 };

inline InstructionSet best_instruction_set() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return InstructionSet::avx512;
  }
  if (__builtin_cpu_supports("avx2")) return InstructionSet::avx2;
#endif
  return InstructionSet::baseline;
}

// Tests lower it.
inline std::atomic<InstructionSet> used_instruction_set = best_instruction_set();

#ifdef __x86_64__
template <auto loop, class... Arguments>
[[gnu::target("avx2")]] auto with_avx2(Arguments... arguments) {
  return loop(arguments...);
}

template <auto loop, class... Arguments>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl")]] auto with_avx512(Arguments... arguments) {
  return loop(arguments...);
}
#endif

// `loop` and all that it calls have to be inlined by force.
template <auto loop, class... Arguments>
auto vectorised(Arguments... arguments) {
#ifdef __x86_64__
  const InstructionSet used = used_instruction_set.load(std::memory_order_relaxed);
  if (used == InstructionSet::avx512) return with_avx512<loop>(arguments...);
  if (used == InstructionSet::avx2) return with_avx2<loop>(arguments...);
#endif
  return loop(arguments...);
}

inline constexpr std::size_t cache_line = 64;
// A loop reads this much between its prefetches, so that its arithmetic overlaps them.
inline constexpr std::size_t tile_bytes = 512;
// The processor's own prefetcher stops at each page's end.
inline constexpr std::size_t look_ahead_bytes = 8192;

[[gnu::always_inline]] inline void prefetch_lines(const std::byte* first, std::size_t bytes) {
  for (std::size_t at = 0; at < bytes; at += cache_line) __builtin_prefetch(first + at, 0, 2);
}

// Non-temporal stores save fetching each line before it is overwritten, which would cost a thread
// as much as reading its source.
enum class Stores : std::uint8_t { cached, streaming };

// For a few whole lines, which are in the first-level cache.
[[gnu::always_inline]] inline void store_lines(std::byte* to, const std::byte* from,
                                               std::size_t bytes, [[maybe_unused]] Stores stores) {
#ifdef __x86_64__
  if (stores == Stores::streaming && reinterpret_cast<std::uintptr_t>(to) % cache_line == 0) {
    for (std::size_t at = 0; at < bytes; at += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
    }
    return;
  }
#endif
  std::memcpy(to, from, bytes);
}

// No later store may announce non-temporal ones that are still on their way.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

}  // namespace streamlap
