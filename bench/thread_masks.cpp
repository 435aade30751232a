#include "bench/thread_masks.hpp"

#include <filesystem>
#include <system_error>

#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

std::vector<pid_t> own_threads() {
  std::vector<pid_t> threads;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task"))
    threads.push_back(std::stoi(task.path().filename()));
  return threads;
}

}  // namespace

ThreadMasks::ThreadMasks() {
  for (const pid_t thread : own_threads()) masks_[thread] = allowed_cores(thread);
}

// A thread that started meanwhile may have inherited a confined mask, and must not keep it.
ThreadMasks::~ThreadMasks() {
  try {
    for (const pid_t thread : own_threads()) {
      const auto known = masks_.find(thread);
      keep_to(known == masks_.end() ? callers_mask_ : known->second, thread);
    }
  } catch (const std::exception& error) {
    warn(std::string("later rows are still confined to a few cores: ") + error.what());
  }
}

void confine_threads(const Cores& cores, pid_t spared) {
  for (const pid_t thread : own_threads()) {
    if (thread != spared && !keep_to(cores, thread) && errno != ESRCH)
      throw std::system_error(errno, std::generic_category(), "sched_setaffinity");
  }
}

}  // namespace streamlap::bench
