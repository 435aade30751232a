#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "streamlap/detail/plan/layout.hpp"
#include "streamlap/detail/plan/step_order.hpp"

namespace streamlap {

enum class Direction : std::uint8_t { up, down };

// A schedule says which lane takes each step of each chunk, and in what order they are issued. The
// builder fills in the ranges and adds the events. A step with nothing to do is left out.
class PlanBuilder {
 public:
  // `outline` has the shape, the spec, the chunks and the workers.
  explicit PlanBuilder(const Plan& outline);

  void stage_in(std::size_t chunk, std::size_t worker);
  void upload(std::size_t chunk, std::size_t stream);
  void compute(std::size_t chunk, std::size_t stream);
  // Chunks have to be downloaded in their order if there are packed arrays.
  void download(std::size_t chunk, std::size_t stream);
  void stage_out(std::size_t chunk, std::size_t worker);
  void register_arrays();
  void unregister_arrays();

  // For a pooled plan, which is its tasks in order. Copies of nothing are left out of a task.
  void add_task(std::vector<Step> steps);
  void require_slot(std::size_t bytes);

  [[nodiscard]] const Plan& outline() const { return *outline_; }
  // How the host fills slots that a kernel reads at once.
  [[nodiscard]] Mover slot_filler() const;
  [[nodiscard]] std::vector<Transfer> crossings(std::size_t chunk, Direction direction) const;
  [[nodiscard]] Step host_copies_step(std::size_t chunk, std::size_t worker,
                                      Direction direction) const;
  [[nodiscard]] Step copies_step(std::size_t chunk, std::size_t stream, Direction direction) const;
  [[nodiscard]] Step compute_step(std::size_t chunk, std::size_t stream) const;
  [[nodiscard]] std::optional<Step> collect_step(std::size_t chunk) const;

  [[nodiscard]] Plan finish() const;

 private:
  [[nodiscard]] std::vector<Range> ordinary_arrays() const;
  void add_to_chunk(Step step, std::vector<StepIndex> after = {});

  const Plan* outline_;
  Layout layout_;
  StepOrder order_;
  std::size_t staging_bytes_;
  std::size_t tasks_ = 0;
  std::vector<StepIndex> latest_of_chunk_;
  std::vector<StepIndex> first_upload_of_device_;
  StepIndex latest_compute_;
};

}  // namespace streamlap
