#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <vector>

namespace streamlap {

// The digests of inputs and results that have passed one case's verification. A reference can take
// far longer than the case, and bytes that passed once would pass again.
struct VerifiedDigests {
  std::set<std::uint64_t> known;

  // Calls `verify` unless these very bytes are known, and then knows them if it does not throw.
  void verify_if_new(const std::vector<std::span<const std::byte>>& arrays,
                     const std::function<void()>& verify);
};

}  // namespace streamlap
