#include "streamlap/detail/machine/distortions.hpp"

#include <gmock/gmock.h>

namespace streamlap {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

std::vector<std::string> with_variable(std::string_view name, const char* value,
                                       bool optimised = true) {
  return process_distortions([&](const char* asked) { return asked == name ? value : nullptr; },
                             optimised);
}

TEST(Distortions, OfTheProcess) {
  EXPECT_THAT(with_variable("CUDA_LAUNCH_BLOCKING", "0"), IsEmpty());
  EXPECT_THAT(with_variable("CUDA_LAUNCH_BLOCKING", "1"), ElementsAre(HasSubstr("overlap is off")));
  EXPECT_THAT(with_variable("CUDA_DEVICE_MAX_CONNECTIONS", "32"), IsEmpty());
  EXPECT_THAT(with_variable("CUDA_DEVICE_MAX_CONNECTIONS", "1"),
              ElementsAre(HasSubstr("share queues")));
  EXPECT_THAT(with_variable("NSYS_PROFILING_SESSION_ID", "7"),
              ElementsAre(HasSubstr("Nsight Systems")));
  EXPECT_THAT(with_variable("", "", false), ElementsAre(HasSubstr("debug build")));
}

TEST(Distortions, OfTheDevice) {
  constexpr std::uint64_t idle = 0x01;
  EXPECT_THAT(device_distortions({}), IsEmpty());
  EXPECT_THAT(device_distortions({16, 16, idle, 1}), IsEmpty());
  EXPECT_THAT(device_distortions({8, 16, 0x40, 2}),
              ElementsAre(HasSubstr("x8 of x16"), HasSubstr("heat"), HasSubstr("another process")));
  EXPECT_THAT(device_distortions({16, 16, 0x04, 1}), ElementsAre(HasSubstr("power")));
}

TEST(Distortions, ASlowdownIsBlamedOnNoMoreThanItsBitsTell) {
  const auto said = [](std::uint64_t bits) {
    return device_distortions({.throttle_reasons = bits});
  };
  EXPECT_THAT(said(0x08), ElementsAre(HasSubstr("for heat or for power")));
  EXPECT_THAT(said(0x08 | 0x40), ElementsAre("clocks are throttled by heat"));
  EXPECT_THAT(said(0x08 | 0x80), ElementsAre(HasSubstr("power brake")));
  EXPECT_THAT(said(0x04 | 0x20), ElementsAre(HasSubstr("heat"), HasSubstr("power limit")));
}

TEST(Distortions, ANarrowSlotAndADesktopAreNoticed) {
  EXPECT_THAT(device_distortions({.link_width = 4, .widest_link = 4, .card_lanes = 16}),
              ElementsAre("the card has 16 PCIe lanes, but its slot gives it only 4"));
  for (const unsigned lanes : {0, 8, 255}) {
    EXPECT_THAT(device_distortions({.link_width = 8, .widest_link = 8, .card_lanes = lanes}),
                IsEmpty());
  }
  EXPECT_THAT(device_distortions({.processes = 1, .graphics_processes = 1}),
              ElementsAre(HasSubstr("graphics")));
}

}  // namespace
}  // namespace streamlap
