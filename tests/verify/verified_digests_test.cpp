#include "streamlap/detail/verify/verified_digests.hpp"

#include <gtest/gtest.h>

#include "streamlap/units.hpp"

namespace streamlap {
namespace {

TEST(VerifiedDigests, AnyChangedBitIsVerifiedAnew) {
  std::vector<std::byte> first((2 * mebi) + 3);
  std::vector<std::byte> second(5);
  VerifiedDigests verified;
  int calls = 0;
  const auto verify = [&] { verified.verify_if_new({first, second}, [&] { ++calls; }); };
  verify();
  verify();
  EXPECT_EQ(calls, 1);
  for (std::byte* byte :
       {&first.front(), &first[mebi - 1], &first[mebi], &first.back(), &second[4]}) {
    const int before = calls;
    *byte ^= std::byte{1};
    verify();
    *byte ^= std::byte{1};
    verify();
    EXPECT_EQ(calls, before + 1);
  }
}

}  // namespace
}  // namespace streamlap
