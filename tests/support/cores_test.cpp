#include "streamlap/detail/support/cores.hpp"

#include <fstream>

#include <gmock/gmock.h>
#include <unistd.h>

namespace streamlap {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

class SystemFiles : public ::testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root); }

  void write(const std::string& path, const std::string& text) const {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text << '\n';
  }

  std::filesystem::path root = ::testing::TempDir() + "root-" + std::to_string(getpid());
};

TEST_F(SystemFiles, TheTightestQuotaAboveTheProcessCounts) {
  EXPECT_EQ(quota_cores(root), std::nullopt);
  write("proc/self/cgroup", "0::/jobs/7");
  write("sys/fs/cgroup/jobs/7/cpu.max", "max 100000");
  EXPECT_EQ(quota_cores(root), std::nullopt);
  write("sys/fs/cgroup/jobs/cpu.max", "350000 100000");
  EXPECT_EQ(quota_cores(root), 3U);
  write("sys/fs/cgroup/cpu.max", "50000 100000");
  EXPECT_EQ(quota_cores(root), 1U);
}

TEST_F(SystemFiles, ReadsTheOlderKindOfCgroup) {
  write("proc/self/cgroup", "5:memory:/a\n4:cpu,cpuacct:/a");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1");
  write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000");
  write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_quota_us", "200000");
  write("sys/fs/cgroup/cpu,cpuacct/a/cpu.cfs_period_us", "100000");
  EXPECT_EQ(quota_cores(root), 2U);
}

TEST_F(SystemFiles, NearCoresAreThoseOfTheCardsNodeThatAreAllowed) {
  const Cores allowed = allowed_cores();
  if (allowed.size() < 2) GTEST_SKIP() << "there is only one core";
  EXPECT_THAT(cores_near("0000:AB:00.0", root), IsEmpty());
  write("sys/bus/pci/devices/0000:ab:00.0/local_cpulist",
        "5000-5003," + std::to_string(allowed[1]));
  EXPECT_THAT(cores_near("0000:AB:00.0", root), ElementsAre(allowed[1]));
}

TEST(CoreScope, NarrowsTheUsableCoresForAWhile) {
  const Cores before = allowed_cores();
  {
    const CoreScope scope({before.back()});
    EXPECT_EQ(usable_cores(), 1U);
  }
  EXPECT_EQ(allowed_cores(), before);
}

}  // namespace
}  // namespace streamlap
