#include "streamlap/detail/staging/fills.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

namespace streamlap {
namespace {

TEST(Fills, AndDrainsAreExactAtAnyAlignmentLengthAndPitch) {
  std::mt19937 random(1);
  std::vector<std::byte> source(90'000);
  std::ranges::generate(source, [&] { return static_cast<std::byte>(random()); });
  for (int trial = 0; trial < 400; ++trial) {
    const std::size_t row = trial % 3 == 0 ? 1 + (random() % 700) : 0;
    const std::size_t pitch = row + (row == 0 ? 0 : random() % (row + 1));
    const std::size_t offset = random() % 300;
    const std::size_t bytes = random() % (trial % 2 == 0 ? 300 : 40'000);
    const std::size_t skew = random() % 140;

    std::vector<std::byte> wanted_slot(skew + bytes + 200);
    std::vector<std::byte> wanted_back(source.size());
    for (std::size_t byte = 0; byte < bytes; ++byte) {
      const std::size_t own = offset + byte;
      const std::size_t at = row == 0 ? own : (own / row * pitch) + (own % row);
      wanted_slot[skew + byte] = wanted_back[at] = source[at];
    }
    for (const HostCopy fill : {fill_cached, fill_demoted, fill_streaming}) {
      std::vector<std::byte> slot(wanted_slot.size());
      fill({source.data(), row, pitch}, offset, {&slot[skew], bytes});
      ASSERT_TRUE(slot == wanted_slot) << "trial " << trial;
    }
    std::vector<std::byte> back(source.size());
    drain_streaming({back.data(), row, pitch}, offset, {&wanted_slot[skew], bytes});
    ASSERT_TRUE(back == wanted_back) << "trial " << trial;
  }
}

}  // namespace
}  // namespace streamlap
