#pragma once

#include <map>

#include "streamlap/detail/support/cores.hpp"

namespace streamlap::bench {

// Restores at its end the affinity that each of this process's threads had at its start.
class ThreadMasks {
 public:
  ThreadMasks();
  ~ThreadMasks();
  ThreadMasks(const ThreadMasks&) = delete;
  ThreadMasks& operator=(const ThreadMasks&) = delete;

 private:
  Cores callers_mask_ = allowed_cores();
  std::map<pid_t, Cores> masks_;
};

// Keeps every thread but `spared` on these cores, the driver's too.
void confine_threads(const Cores& cores, pid_t spared = 0);

}  // namespace streamlap::bench
