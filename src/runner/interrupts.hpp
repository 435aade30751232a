#pragma once

#include <functional>
#include <future>
#include <thread>

namespace streamlap {

// The first SIGINT or SIGTERM is noted, for the run to end in good order; a second ends the
// process.
void catch_interrupts();
// The signal caught, or 0.
int interruption();

// A set-up, an iteration or a verification can take many seconds. While this lives, a run that has
// not ended half a second after a signal is ended from another thread, which first calls `save`.
class InterruptDeadline {
 public:
  explicit InterruptDeadline(std::function<void()> save);
  ~InterruptDeadline();
  InterruptDeadline(const InterruptDeadline&) = delete;
  InterruptDeadline& operator=(const InterruptDeadline&) = delete;

 private:
  std::promise<void> ended_;
  std::thread watcher_;
};

}  // namespace streamlap
