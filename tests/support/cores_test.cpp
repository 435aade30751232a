#include "streamlap/detail/support/cores.hpp"

#include <fstream>

#include <gmock/gmock.h>
#include <unistd.h>

#include "streamlap/detail/support/host.hpp"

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

TEST_F(SystemFiles, TheLeastMemoryLeftAboveTheProcessCounts) {
  write("proc/meminfo", "MemTotal: 200 kB\nMemAvailable: 100 kB");
  write("proc/self/cgroup", "0::/slurm/job_7/step_0");
  write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max");
  write("sys/fs/cgroup/slurm/job_8/memory.max", "1");
  EXPECT_EQ(available_host_memory(root), 102'400U);
  write("sys/fs/cgroup/slurm/job_7/memory.max", "9000");
  write("sys/fs/cgroup/slurm/job_7/memory.current", "5000");
  write("sys/fs/cgroup/slurm/job_7/memory.stat",
        "anon 1000\nfile 4000\nshmem 1000\ninactive_file 2000\nactive_file 1000");
  EXPECT_EQ(available_host_memory(root), 7000U);
  write("sys/fs/cgroup/slurm/job_7/step_0/memory.high", "6000");
  EXPECT_EQ(available_host_memory(root), 6000U);
  // Other jobs have taken all of a larger limit.
  write("sys/fs/cgroup/slurm/memory.max", "50000");
  write("sys/fs/cgroup/slurm/memory.current", "50001");
  EXPECT_EQ(available_host_memory(root), 0U);
}

TEST_F(SystemFiles, ReadsMemoryFromTheOlderKindOfCgroup) {
  write("proc/self/cgroup", "5:memory:/slurm/job_7\n4:cpu,cpuacct:/other\n0::/");
  write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "9223372036854771712");
  write("sys/fs/cgroup/memory/other/memory.limit_in_bytes", "1");
  write("sys/fs/cgroup/memory/slurm/memory.limit_in_bytes", "9000");
  write("sys/fs/cgroup/memory/slurm/memory.usage_in_bytes", "5000");
  write("sys/fs/cgroup/memory/slurm/memory.stat",
        "inactive_file 1\nactive_file 1\ntotal_inactive_file 2000\ntotal_active_file 1000");
  EXPECT_EQ(available_host_memory(root), 7000U);
}

TEST_F(SystemFiles, AContainerSeesItsMemoryLimitAtTheTop) {
  write("proc/self/cgroup", "5:memory:/docker/0123");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000");
  EXPECT_EQ(available_host_memory(root), 9000U);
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
