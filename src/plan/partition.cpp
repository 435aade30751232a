#include <algorithm>
#include <cmath>
#include <numeric>

#include "streamlap/spec.hpp"

namespace streamlap {
namespace {

constexpr std::size_t least_grains_a_chunk = 16;
// More chunks than this lengthen the level part: smaller ends would be all overhead.
constexpr std::size_t most_halvings = 8;

double weight(Taper taper, std::size_t index, std::size_t chunks) {
  const std::size_t from_end = chunks - 1 - index;
  std::size_t doublings = 0;
  if (taper == Taper::falling) doublings = from_end;
  if (taper == Taper::rising) doublings = index;
  if (taper == Taper::peaked) doublings = std::min(index, from_end);
  return std::exp2(static_cast<double>(std::min(doublings, most_halvings)));
}

}  // namespace

std::vector<Piece> partition(std::size_t items, std::size_t chunks, Taper taper,
                             std::size_t grain) {
  chunks = std::min(chunks, items);
  while (grain > 1 && items / grain < least_grains_a_chunk * chunks) grain /= 2;
  const std::size_t spare_grains = (items / grain) - chunks;

  std::vector<long double> shares(chunks);
  for (std::size_t index = 0; index < chunks; ++index) shares[index] = weight(taper, index, chunks);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());

  std::vector<Piece> pieces;
  std::size_t offset = 0;
  for (std::size_t index = 0; index < chunks; ++index) {
    const auto spare = static_cast<std::size_t>(
        std::ceil(shares[index] * static_cast<long double>(spare_grains) / shares.back()));
    const std::size_t end = index + 1 == chunks ? items : (index + 1 + spare) * grain;
    pieces.push_back({offset, end - offset});
    offset = end;
  }
  return pieces;
}

}  // namespace streamlap
