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
  sched_getaffinity(0, sizeof(cpu_set_t), &callers_mask_);
  for (const pid_t thread : own_threads())
    sched_getaffinity(thread, sizeof(cpu_set_t), &masks_[thread]);
}

// A thread that started meanwhile may have inherited a confined mask, and must not keep it.
ThreadMasks::~ThreadMasks() {
  try {
    for (const pid_t thread : own_threads()) {
      const auto known = masks_.find(thread);
      sched_setaffinity(thread, sizeof(cpu_set_t),
                        known == masks_.end() ? &callers_mask_ : &known->second);
    }
  } catch (const std::exception& error) {
    warn(std::string("later rows are still confined to a few cores: ") + error.what());
  }
}

void confine_threads(const Cores& cores, pid_t spared) {
  cpu_set_t mask{};
  for (const int core : cores) CPU_SET(core, &mask);
  for (const pid_t thread : own_threads()) {
    if (thread != spared && sched_setaffinity(thread, sizeof(mask), &mask) != 0 && errno != ESRCH)
      throw std::system_error(errno, std::generic_category(), "sched_setaffinity");
  }
}

}  // namespace streamlap::bench
