#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/machine/machine.hpp"
#include "streamlap/options.hpp"

namespace streamlap {

struct Program {
  std::shared_ptr<Machine> machine;
  std::vector<Case> cases;
};

// A benchmark program's `main`: all bad input is refused before the GPU is touched.
int run_command(int argc, char** argv, const std::function<Program(Options&)>& define);

}  // namespace streamlap
