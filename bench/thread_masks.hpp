#pragma once

#include <map>

#include <sched.h>

#include "streamlap/detail/support/cores.hpp"

namespace streamlap::bench {

// Changes the affinity of this process's threads, the driver's too, and restores it at its end.
class ThreadMasks {
 public:
  ThreadMasks();
  ~ThreadMasks();
  ThreadMasks(const ThreadMasks&) = delete;
  ThreadMasks& operator=(const ThreadMasks&) = delete;

  // Keeps every thread but `spared` on these cores.
  void confine(const Cores& cores, pid_t spared = 0) const;

 private:
  cpu_set_t callers_mask_{};
  std::map<pid_t, cpu_set_t> masks_;
};

}  // namespace streamlap::bench
