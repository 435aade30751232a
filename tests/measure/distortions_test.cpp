#include "streamlap/detail/measure/distortions.hpp"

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

}  // namespace
}  // namespace streamlap
