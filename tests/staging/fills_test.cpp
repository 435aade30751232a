#include "streamlap/detail/staging/fills.hpp"

#include <algorithm>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "streamlap/detail/staging/narrowing.hpp"
#include "streamlap/units.hpp"
#include "tests/staging/instruction_sets.hpp"
#include "tests/staging/random_views.hpp"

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
    const auto rows_of = [&](std::vector<std::byte>& all) {
      return row == 0 ? HostArray(all)
                      : HostArray::rows(all.data(), all.size() / pitch, row, pitch);
    };
    for (const HostCopy fill : {fill_cached, fill_demoted, fill_streaming}) {
      std::vector<std::byte> slot(wanted_slot.size());
      fill(rows_of(source), offset, {&slot[skew], bytes});
      ASSERT_TRUE(slot == wanted_slot) << "trial " << trial;
    }
    std::vector<std::byte> back(source.size());
    drain_streaming(rows_of(back), offset, {&wanted_slot[skew], bytes});
    ASSERT_TRUE(back == wanted_back) << "trial " << trial;
  }
}

TEST(Fills, AndDrainsFollowAnyViewFromAnyByteToAnyOther) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 1500; ++trial) {
    const std::size_t size = std::array{1, 2, 3, 4, 8, 40, 64, 1100}.at(random() % 8);
    testing::RandomView made(random, size, random() % (8000 / size));
    if (made.memory.size() > 100'000) continue;
    std::vector<std::size_t> places;
    for (const std::size_t place : made.places()) {
      for (std::size_t byte = 0; byte < size; ++byte) places.push_back(place + byte);
    }
    const std::size_t skipped = random() % places.size();
    const std::size_t offset = random() % (places.size() - skipped) / 2;
    std::vector<std::byte> wanted(1 + (random() % (places.size() - skipped - offset)));
    for (std::size_t byte = 0; byte < wanted.size(); ++byte) {
      wanted[byte] = made.memory[places[skipped + offset + byte]] =
          static_cast<std::byte>(random());
    }

    const HostArray part = HostArray(made.view).part(skipped, places.size() - skipped);
    std::vector<std::byte> slot(wanted.size());
    (trial % 2 == 0 ? fill_cached : fill_streaming)(part, offset, slot);
    ASSERT_TRUE(slot == wanted) << "trial " << trial;
    const std::vector<std::byte> before = made.memory;
    std::ranges::fill(made.memory, std::byte{});
    drain_streaming(part, offset, slot);
    ASSERT_TRUE(made.memory == before) << "trial " << trial;
  }
}

TEST(Fills, NarrowToExactlyTheLanesThatVary) {
  std::mt19937 random(3);
  testing::with_each_instruction_set([&] {
    for (unsigned trial = 0; trial < 160; ++trial) {
      const std::size_t words = narrowing_unit / 8 * (1 + (random() % 40));
      const unsigned varying = trial % 16;
      std::vector<std::uint16_t> values(4 * words);
      std::vector<std::uint16_t> wanted;
      for (unsigned lane = 0; lane < 4; ++lane) {
        const bool varies = ((varying >> lane) & 1U) != 0;
        // It may begin to vary only in the last word.
        const std::size_t from =
            !varies ? words : std::array{std::size_t{1}, words - 1}.at(random() % 2);
        const auto usual = static_cast<std::uint16_t>(random());
        for (std::size_t word = 0; word < words; ++word) {
          values[(4 * word) + lane] = usual + (word < from ? 0 : 1 + (random() % 9999));
          if (varies) wanted.push_back(values[(4 * word) + lane]);
        }
      }
      const std::size_t skew = random() % 64;
      std::vector<std::byte> source(skew);
      std::ranges::copy(std::as_bytes(std::span(values)), std::back_inserter(source));
      std::vector<std::uint16_t> slot(values.size());
      const Lanes lanes = narrow(std::as_writable_bytes(std::span(slot)), &source[skew]);
      ASSERT_EQ(lanes.varying, varying);
      ASSERT_EQ(lanes.base, load<std::uint64_t>(values.data()));
      slot.resize(wanted.size());
      ASSERT_TRUE(!lanes.is_narrow() || slot == wanted) << "trial " << trial;
    }
  });
}

TEST(Fills, SeemNarrowOnlyWhereAFairShareIs) {
  std::mt19937_64 random(4);
  std::vector<std::uint64_t> words(mebi);
  std::ranges::generate(words, [&] { return random(); });
  EXPECT_FALSE(seems_narrow(std::as_bytes(std::span(words))));
  for (std::uint64_t& word : std::span(words).last(words.size() / 2)) word %= 50'000;
  EXPECT_TRUE(seems_narrow(std::as_bytes(std::span(words))));
}

}  // namespace
}  // namespace streamlap
