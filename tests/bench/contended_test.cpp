#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

#include <gmock/gmock.h>
#include <sys/wait.h>

#include "bench/contended/children.hpp"
#include "bench/contended/conditions.hpp"
#include "streamlap/detail/support/cores.hpp"
#include "streamlap/errors.hpp"
#include "streamlap/verify.hpp"
#include "tests/fake_gpu/fake_gpu.hpp"

namespace streamlap::bench {
namespace {

// The children are this program again, each with a fake GPU of its own.
struct ChildRole : ::testing::Environment {
  void SetUp() override {
    if (::testing::internal::GetArgvs().back() == child_flag) run_as_child();
  }
};
const auto* const child_role = ::testing::AddGlobalTestEnvironment(new ChildRole);

bool poll_for(std::chrono::seconds limit, const std::function<bool()>& ready) {
  for (const auto end = std::chrono::steady_clock::now() + limit; !ready();) {
    if (std::chrono::steady_clock::now() > end) return false;
    std::this_thread::yield();
  }
  return true;
}

// Of any thread, and also those that have ended but were not waited for.
std::vector<pid_t> own_children() {
  std::vector<pid_t> children;
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    std::ifstream status(process.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line == "PPid:\t" + std::to_string(getpid()))
        children.push_back(std::stoi(process.path().filename()));
    }
  }
  return children;
}

TEST(ContendedJobs, PassByEitherMethodAndFailWhenOnlyPoisoned) {
  for (const JobKind kind : {JobKind::upload, JobKind::download, JobKind::kernel_bound}) {
    fake_gpu::reset();
    const auto job = make_job(kind, 5003);
    for (const Method method : {Method::plain, Method::staged}) {
      job->poison();
      job->run(method);
      EXPECT_NO_THROW(job->verify());
    }
    job->poison();
    EXPECT_THROW(job->verify(), WrongResult);
  }
}

TEST(TwoCores, ConfinesOldAndNewThreadsAndReleasesBoth) {
  const Cores all = allowed_cores();
  if (all.size() < 2) GTEST_SKIP() << "needs two cores";
  const auto thread_on = [](const Cores& cores, const std::shared_future<void>& asked) {
    std::promise<void> started;
    auto answer = std::async(std::launch::async, [&started, cores, asked] {
      const CoreScope scope(cores);
      started.set_value();
      asked.wait();
      return allowed_cores();
    });
    started.get_future().wait();
    return answer;
  };
  std::promise<void> ask_during;
  std::promise<void> ask_after;
  const auto after = ask_after.get_future().share();
  auto old_during = thread_on({all.back()}, ask_during.get_future().share());
  auto old_after = thread_on({all.back()}, after);

  auto condition = two_cores();
  condition->prepare(Method::staged);
  auto new_after = thread_on({all.front()}, after);
  ask_during.set_value();
  EXPECT_EQ(old_during.get(), (Cores{all[0], all[1]}));
  EXPECT_EQ(allowed_cores().size(), 2U);
  condition.reset();
  ask_after.set_value();
  EXPECT_EQ(old_after.get(), Cores{all.back()});
  EXPECT_EQ(new_after.get(), all);
  EXPECT_EQ(allowed_cores(), all);
}

TEST(Children, EndWithTheirOwnerEvenIfStopped) {
  fake_gpu::reset();
  {
    Children children(2, {.bytes = 100});
    children.work_by(Method::staged);
    ASSERT_EQ(own_children().size(), 2U);
    kill(own_children().front(), SIGSTOP);
  }
  EXPECT_THAT(own_children(), ::testing::IsEmpty());
}

TEST(Children, AreKilledWhenTheirParentEndsWithoutAWord) {
  fake_gpu::reset();
  std::optional<Children> children;
  std::thread([&] { children.emplace(1, ChildTask{.spinning_threads = 1}); }).join();
  int status = 0;
  ASSERT_TRUE(
      poll_for(std::chrono::seconds(30), [&] { return waitpid(-1, &status, WNOHANG) > 0; }));
  EXPECT_EQ(WTERMSIG(status), SIGKILL);
}

TEST(Children, OneThatIsKilledIsAnErrorAndNoHang) {
  fake_gpu::reset();
  Children children(1, {.bytes = 100});
  const pid_t child = own_children().at(0);
  kill(child, SIGKILL);
  siginfo_t ended{};
  waitid(P_PID, child, &ended, WEXITED | WNOWAIT);
  EXPECT_THAT([&] { children.work_by(Method::plain); },
              ::testing::ThrowsMessage<std::runtime_error>(::testing::HasSubstr("was killed")));
}

TEST(Children, OnesThatCannotStartSkipTheRowWithTheirReason) {
  fake_gpu::reset();
  EXPECT_THAT([] { const Children children(2, {.bytes = std::size_t{1} << 50U}); },
              ::testing::ThrowsMessage<Unsupported>(::testing::HasSubstr("host memory")));
  EXPECT_THAT(own_children(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace streamlap::bench
