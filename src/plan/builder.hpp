#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "streamlap/detail/plan/layout.hpp"

namespace streamlap {

// A schedule says which lane takes each step of each chunk, and in what order they are issued. The
// builder fills in the ranges and adds the events. A step with nothing to do is left out.
class PlanBuilder {
 public:
  // `outline` has the shape, the spec, the chunks and the workers.
  explicit PlanBuilder(const Plan& outline);

  void stage_in(std::size_t chunk, std::size_t worker);
  void upload(std::size_t chunk, std::size_t stream);
  void compute(std::size_t chunk, std::size_t stream);
  void download(std::size_t chunk, std::size_t stream);
  void stage_out(std::size_t chunk, std::size_t worker);
  void register_arrays();
  void unregister_arrays();

  [[nodiscard]] Plan finish() const;

 private:
  using StepIndex = std::optional<std::size_t>;
  struct Pending {
    Step step;
    std::vector<StepIndex> after;
  };

  [[nodiscard]] std::vector<Range> callers_arrays() const;
  void add_copies(StepKind kind, Lane lane, std::size_t chunk, bool inbound);
  void add_to_chunk(Step step, std::vector<StepIndex> after = {});

  const Plan* outline_;
  Layout layout_;
  std::vector<Pending> pending_;
  std::vector<StepIndex> latest_of_chunk_;
  std::vector<StepIndex> first_upload_of_device_;
  StepIndex latest_compute_;
};

}  // namespace streamlap
