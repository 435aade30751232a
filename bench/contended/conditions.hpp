#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "bench/contended/jobs.hpp"
#include "streamlap/units.hpp"

namespace streamlap::bench {

// Runs of a job, back to back, by one method.
struct Turn {
  Microseconds run;                      // their mean
  std::optional<Microseconds> gpu_load;  // what the GPU's other work took meanwhile
};

// What else goes on while a job runs. It holds for as long as the object lives, and the base class
// is an idle machine. Making one throws `Unsupported` where it cannot be had.
class Condition {
 public:
  virtual ~Condition() = default;

  // Untimed, before each turn.
  virtual void prepare(Method /*method*/) {}
  virtual Turn take_turn(Job& job, Method method);
  // What the GPU's other work takes with no job beside it.
  virtual std::optional<Microseconds> gpu_load_alone() { return std::nullopt; }

 protected:
  // Untimed, before each run.
  virtual void pause() {}
  // The mean of one run or more.
  Microseconds repeat(Job& job, Method method, const std::function<bool()>& done);
};

// On the host.
std::unique_ptr<Condition> after_idle();
std::unique_ptr<Condition> two_cores();
std::unique_ptr<Condition> busy_cores();
// With this one, `count` processes do the same job by the same method.
std::unique_ptr<Condition> processes(std::size_t count, JobKind kind, std::size_t bytes);

// On another stream.
std::unique_ptr<Condition> full_gpu();
std::unique_ptr<Condition> matrix_products();

}  // namespace streamlap::bench
