#include "streamlap/detail/staging/narrowing.hpp"

#include <algorithm>
#include <array>

#include "streamlap/detail/plan/values.hpp"
#include "streamlap/detail/staging/vectorised.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

using Word = std::uint64_t;
using Lane = std::uint16_t;
constexpr std::size_t tile_words = narrowing_unit / sizeof(Word);
constexpr unsigned lane_bits = 16;

STREAMLAP_INLINE unsigned lanes_of(Word bits) {
  unsigned lanes = 0;
  for (unsigned lane = 0; lane < Lanes::count; ++lane)
    lanes |= static_cast<unsigned>(static_cast<Lane>(bits >> (lane * lane_bits)) != 0) << lane;
  return lanes;
}

// The bits in which a word differs from `base`.
STREAMLAP_INLINE Word differences(const std::byte* from, std::size_t words, Word base) {
  Word bits = 0;
  for (std::size_t word = 0; word < words; ++word)
    bits |= load<Word>(from + (word * sizeof(Word))) ^ base;
  return bits;
}

// Writes the planes of the lanes that are expected to vary, and returns those that do.
STREAMLAP_INLINE unsigned write_planes(std::byte* __restrict slot, const std::byte* __restrict from,
                                       std::size_t words, Lanes expected) {
  // This often, it looks whether the expectation still holds.
  constexpr std::size_t stretch = 16 * tile_words;
  const std::size_t ahead = look_ahead_bytes / sizeof(Word);
  unsigned varying = expected.varying;
  for (std::size_t first = 0; first < words && varying == expected.varying; first += stretch) {
    Word bits = 0;
    const std::size_t end = std::min(words, first + stretch);
    for (std::size_t done = first; done < end; done += tile_words) {
      const std::byte* tile = from + (done * sizeof(Word));
      if (done + ahead < words) prefetch_lines(tile + (ahead * sizeof(Word)), narrowing_unit);
      bits |= differences(tile, tile_words, expected.base);
      std::byte* plane = slot + (done * sizeof(Lane));
      for (unsigned lane = 0; lane < Lanes::count; ++lane) {
        if (!expected.varies(lane)) continue;
        alignas(cache_line) std::array<std::byte, tile_words * sizeof(Lane)>
            made;  // NOLINT(*-member-init)
#pragma GCC unroll 1
        for (std::size_t word = 0; word < tile_words; ++word) {
          store(made.data() + (word * sizeof(Lane)),
                static_cast<Lane>(load<Word>(tile + (word * sizeof(Word))) >> (lane * lane_bits)));
        }
        store_lines(plane, made.data(), made.size(), Stores::streaming);
        plane += words * sizeof(Lane);
      }
    }
    varying |= lanes_of(bits);
  }
  finish_streaming();
  return varying;
}

Lanes lanes_at(const std::byte* from) {
  const auto base = load<Word>(from);
  return {base, lanes_of(differences(from, tile_words, base))};
}

}  // namespace

Lanes narrow(std::span<std::byte> slot, const std::byte* from) {
  Lanes lanes = lanes_at(from);
  // Another attempt finds what the last has read in the cache.
  while (lanes.is_narrow()) {
    const unsigned varying =
        vectorised<write_planes>(slot.data(), from, slot.size() / sizeof(Word), lanes);
    if (varying == lanes.varying) break;
    lanes.varying = varying;
  }
  return lanes;
}

bool seems_narrow(std::span<const std::byte> bytes) {
  const std::size_t places = std::min<std::size_t>(16, bytes.size() / mebi);
  std::size_t found = 0;
  for (std::size_t place = 0; place < places; ++place) {
    const std::size_t word = bytes.size() / sizeof(Word) / (2 * places) * ((2 * place) + 1);
    found += lanes_at(&bytes[word * sizeof(Word)]).is_narrow() ? 1 : 0;
  }
  return found != 0 && 4 * found >= places;
}

}  // namespace streamlap
