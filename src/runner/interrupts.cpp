#include "streamlap/detail/runner/interrupts.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

#include <semaphore.h>

namespace streamlap {
namespace {

constexpr std::chrono::milliseconds grace(500);

std::atomic<int> caught_signal = 0;
// One of the few things that a signal handler may wake a thread with.
sem_t wake_watcher;

void on_signal(int number) {
  caught_signal = number;
  static_cast<void>(std::signal(number, SIG_DFL));
  sem_post(&wake_watcher);
}

}  // namespace

void catch_interrupts() {
  sem_init(&wake_watcher, 0, 0);
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, on_signal));
  // Past a file size limit, a write should fail and not kill.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
}

int interruption() { return caught_signal; }

InterruptDeadline::InterruptDeadline(std::function<void()> save) {
  catch_interrupts();
  watcher_ = std::thread([ended = ended_.get_future(), save = std::move(save)] {
    while (sem_wait(&wake_watcher) != 0) {
    }
    if (ended.wait_for(grace) == std::future_status::ready) return;
    save();
    static_cast<void>(std::raise(interruption()));
  });
}

InterruptDeadline::~InterruptDeadline() {
  ended_.set_value();
  sem_post(&wake_watcher);
  watcher_.join();
  // Nothing is left to save, so a signal during the GPU's teardown acts at once.
  for (const int number : {SIGINT, SIGTERM}) static_cast<void>(std::signal(number, SIG_DFL));
}

}  // namespace streamlap
