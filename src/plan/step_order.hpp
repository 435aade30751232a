#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "streamlap/plan.hpp"

namespace streamlap {

// Empty stands for no step, which nothing needs to wait for.
using StepIndex = std::optional<std::size_t>;

// Steps in their order of issue, each with the earlier steps that it has to follow.
class StepOrder {
 public:
  StepIndex add(Step step, std::vector<StepIndex> after);

  // Gives the plan its steps and streams, and the events that enforce the order. There is no event
  // for an order that the lanes and the other events already imply.
  void write_to(Plan& plan) const;

 private:
  struct Pending {
    Step step;
    std::vector<StepIndex> after;
  };

  std::vector<Pending> pending_;
};

}  // namespace streamlap
