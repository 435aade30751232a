#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "streamlap/verify.hpp"
#include "streamlap/workload.hpp"

namespace streamlap {

// A workload that can be benchmarked. In both calls, arrays have their index in the shape.
class VerifiedWorkload : public Workload {
 public:
  // Writes the inputs. They should not repeat, or a wrong offset would go unseen.
  virtual void fill(const HostArrays& inputs) const = 0;

  // Throws if a result is wrong; `expect_values` does. `inputs` are as `fill` left them.
  virtual void verify(const HostArrays& inputs, const HostArrays& results) const = 0;

  // For the row's `label`, such as which of several kernels ran. It is asked after the runs.
  [[nodiscard]] virtual std::string row_label() const { return ""; }
};

// A workload at one size. `make` is also called to list cases, so it must not use the GPU.
struct ProblemSpec {
  std::string workload;
  std::string variant;
  std::string dtype;
  std::size_t size = 0;
  std::vector<std::string> axes;
  std::function<std::unique_ptr<VerifiedWorkload>()> make;
};

}  // namespace streamlap
