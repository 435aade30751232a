#include "streamlap/detail/verify/verified_digests.hpp"

#include <algorithm>
#include <string_view>

#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/units.hpp"

namespace streamlap {
namespace {

constexpr std::size_t block_bytes = mebi;

std::uint64_t hash_of(std::span<const std::byte> bytes) {
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
}

std::uint64_t digest_of(const std::vector<std::span<const std::byte>>& arrays) {
  std::vector<std::span<const std::byte>> blocks;
  for (const std::span<const std::byte> array : arrays) {
    for (std::size_t start = 0; start < array.size(); start += block_bytes)
      blocks.push_back(array.subspan(start, std::min(block_bytes, array.size() - start)));
  }
  std::vector<std::uint64_t> hashes(blocks.size());
  in_parallel(
      blocks.size(),
      [&](std::size_t begin, std::size_t end) {
        for (std::size_t block = begin; block < end; ++block)
          hashes[block] = hash_of(blocks[block]);
      },
      2);
  return hash_of(std::as_bytes(std::span(hashes)));
}

}  // namespace

void VerifiedDigests::verify_if_new(const std::vector<std::span<const std::byte>>& arrays,
                                    const std::function<void()>& verify) {
  const std::uint64_t digest = digest_of(arrays);
  if (known.contains(digest)) return;
  verify();
  known.insert(digest);
}

}  // namespace streamlap
