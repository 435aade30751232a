#pragma once

#include <cstddef>
#include <vector>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/plan/step_order.hpp"

namespace streamlap {

// A schedule says which lane takes each step of each chunk, and in what order they are issued. The
// builder fills in the ranges and adds the events. A step with nothing to do is left out.
class PlanBuilder {
 public:
  // `outline` has the shape, the spec and the chunks.
  explicit PlanBuilder(const Plan& outline);

  void upload(std::size_t chunk, std::size_t stream);
  void compute(std::size_t chunk, std::size_t stream);
  void download(std::size_t chunk, std::size_t stream);

  [[nodiscard]] Plan finish();

 private:
  [[nodiscard]] Step copies_step(std::size_t chunk, std::size_t stream, Direction direction) const;
  [[nodiscard]] Step registration_step(StepKind kind) const;
  void collect_until(std::size_t end);
  void add_to_chunk(Step step, std::vector<StepIndex> after = {});

  const Plan* outline_;
  Layout layout_;
  StepOrder order_;
  std::size_t collected_ = 0;
  std::vector<StepIndex> latest_of_chunk_;
  std::vector<StepIndex> first_upload_of_device_;
  StepIndex latest_compute_;
};

}  // namespace streamlap
