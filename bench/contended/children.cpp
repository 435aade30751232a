#include "bench/contended/children.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <system_error>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {

// In memory that all share. A child gets it as its standard input.
struct ChildControl {
  enum class Order : std::uint8_t { start, rest, plain, staged, end };
  static constexpr std::size_t max_children = 15;

  pid_t parent = 0;
  int device = 0;
  ChildTask task;
  std::atomic<Order> order = Order::rest;
  std::atomic<std::size_t> arrivals = 0;
  std::array<std::atomic<Order>, max_children> obeyed{};
  std::atomic<std::size_t> runs = 0;
  std::atomic<bool> failed = false;
  std::array<char, 256> first_error{};
};

namespace {

using Order = ChildControl::Order;

// Waits are counted in polls, so that time spent stopped, as by Ctrl-Z, does not run them out.
constexpr std::chrono::microseconds poll_interval(200);
constexpr std::chrono::seconds time_to_answer(30);
constexpr std::chrono::seconds time_to_end(3);

bool poll_for(std::chrono::seconds limit, const auto& ready) {
  for (auto polls = limit / poll_interval; !ready(); --polls) {
    if (polls == 0) return false;
    std::this_thread::sleep_for(poll_interval);
  }
  return true;
}

void require(bool succeeded, const char* call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

ChildControl* map_control(int file) {
  void* memory = mmap(nullptr, sizeof(ChildControl), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), "mmap");
  return static_cast<ChildControl*>(memory);
}

[[noreturn]] void follow_orders(ChildControl& control) {
  std::unique_ptr<Job> job;
  if (control.task.spinning_threads == 0) {
    use_device(control.device);
    job = make_job(control.task.job, control.task.bytes);
    for (const Method method : {Method::plain, Method::staged}) job->run(method);
  }
  for (std::size_t thread = 0; thread < control.task.spinning_threads; ++thread) {
    std::thread([&control] {
      while (control.order != Order::end) {
      }
    }).detach();
  }
  std::atomic<Order>& obeyed = control.obeyed.at(control.arrivals++);
  for (Order order = control.order; order != Order::end; order = control.order) {
    obeyed = order;
    if (job && order != Order::rest) {
      job->run(order == Order::staged ? Method::staged : Method::plain);
      ++control.runs;
    } else {
      std::this_thread::sleep_for(poll_interval);
    }
  }
  std::_Exit(exit_fine);
}

}  // namespace

Children::Children(std::size_t count, ChildTask task) : count_(count) {
  const int device = current_device();
  const int file = memfd_create("streamlap", MFD_CLOEXEC);
  try {
    require(file >= 0, "memfd_create");
    require(ftruncate(file, sizeof(ChildControl)) == 0, "ftruncate");
    control_.reset(new (map_control(file)) ChildControl{getpid(), device, task},
                   [](ChildControl* control) { munmap(control, sizeof(ChildControl)); });
    while (running_.size() < count) start(file);
    wait_until_obeyed();
  } catch (const std::exception& error) {
    close(file);
    end();
    throw Unsupported(fmt::format("cannot run other processes: {}", error.what()));
  }
  close(file);
}

// Not by `fork`, whose child could not use CUDA, and which would make every page of ours fault.
void Children::start(int control_file) {
  std::string program = program_invocation_name;
  std::string flag(child_flag);
  const std::array<char*, 3> arguments{program.data(), flag.data(), nullptr};
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, control_file, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  const int status =
      posix_spawn(&child, "/proc/self/exe", &files, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  if (status != 0) throw std::system_error(status, std::generic_category(), "posix_spawn");
  running_.push_back(child);
}

void Children::work_by(Method method) {
  control_->order = method == Method::staged ? Order::staged : Order::plain;
  wait_until_obeyed();
}

std::size_t Children::runs() const { return control_->runs; }

void Children::rest() { control_->order = Order::rest; }

void Children::wait_until_obeyed() {
  const auto all_obey = [&] {
    forget_ended();
    if (running_.size() < count_) {
      throw std::runtime_error(
          fmt::format("a child process ended: {}", control_->failed ? control_->first_error.data()
                                                                    : "it crashed or was killed"));
    }
    return std::ranges::all_of(std::span(control_->obeyed).first(count_),
                               [&](Order obeyed) { return obeyed == control_->order; });
  };
  if (!poll_for(time_to_answer, all_obey))
    throw std::runtime_error("a child process does not answer");
}

void Children::forget_ended() {
  std::erase_if(running_, [](pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; });
}

// They are asked first, since under MPS a client that is killed can take the others with it.
void Children::end() {
  const auto all_ended = [&] {
    forget_ended();
    return running_.empty();
  };
  if (control_) control_->order = Order::end;
  if (poll_for(time_to_end, all_ended)) return;
  for (const pid_t child : running_) kill(child, SIGKILL);
  poll_for(time_to_end, all_ended);
}

void run_as_child() {
  // Ctrl-C reaches the whole process group, and is the parent's to act on.
  static_cast<void>(std::signal(SIGINT, SIG_IGN));
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  ChildControl* control = nullptr;
  try {
    control = map_control(STDIN_FILENO);
    // The parent may have ended before its end could be signalled.
    if (getppid() == control->parent) follow_orders(*control);
  } catch (const std::exception& error) {
    if (control == nullptr) {
      fmt::print(stderr, "error: {} is for the suite's own use\n", child_flag);
    } else if (!control->failed.exchange(true)) {
      std::string_view(error.what())
          .copy(control->first_error.data(), control->first_error.size() - 1);
    }
  }
  std::_Exit(exit_failed);
}

}  // namespace streamlap::bench
