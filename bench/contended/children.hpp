#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "bench/contended/jobs.hpp"

namespace streamlap::bench {

struct ChildTask {
  std::size_t spinning_threads = 0;  // in place of the job, and then without CUDA
  JobKind job = JobKind::upload;
  std::size_t bytes = 0;
};

struct ChildControl;

// Copies of this program that compete with it on the current device. They end with this object, or
// with the thread that made it, however that ends. Every wait for them is bounded.
class Children {
 public:
  // Returns when all are ready. Throws `Unsupported` if one cannot start, as on an exclusive GPU.
  Children(std::size_t count, ChildTask task);
  ~Children() { end(); }
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  // Returns when all repeat the job by this method. Throws if one has ended or does not answer.
  void work_by(Method method);
  // They stop after the run that is under way.
  void rest();
  // How often they have run their job, all together.
  [[nodiscard]] std::size_t runs() const;

 private:
  void start(int control_file);
  void wait_until_obeyed();
  void forget_ended();
  void end();

  std::size_t count_;
  std::shared_ptr<ChildControl> control_;
  std::vector<pid_t> running_;
};

// A program with the `contended` family calls `run_as_child` when this is its only argument.
inline constexpr std::string_view child_flag = "--contending-child";
[[noreturn]] void run_as_child();

}  // namespace streamlap::bench
