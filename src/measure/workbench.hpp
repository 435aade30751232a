#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "streamlap/case.hpp"
#include "streamlap/detail/bounds/link_tracker.hpp"
#include "streamlap/detail/cuda/device.hpp"
#include "streamlap/detail/machine/machine.hpp"
#include "streamlap/detail/machine/nvml.hpp"
#include "streamlap/detail/measure/baselines.hpp"
#include "streamlap/detail/timing/cold_timer.hpp"
#include "streamlap/detail/timing/intervals.hpp"
#include "streamlap/detail/verify/problem.hpp"
#include "streamlap/options.hpp"
#include "streamlap/profile.hpp"

namespace streamlap {

// The GPU, and what cases share because it is slow to set up. It uses CUDA only once opened.
class Workbench : public Machine {
 public:
  // Without a profile, the machine is calibrated when a case first needs one.
  explicit Workbench(Options options, std::optional<MachineProfile> profile = {})
      : options_(std::move(options)) {
    known_profile() = std::move(profile);
  }

  void open(RunInfo& run) override;
  std::vector<std::string> distortions() override;
  bool usable() override;
  std::string calibration_json() override;

  [[nodiscard]] const Options& options() const { return options_; }
  const MachineProfile& profile();
  // The same, with PCIe's rates of the last few seconds. A given profile stays as it is.
  const MachineProfile& current_profile();
  ColdTimer& cold_timer();
  // Its device memory would otherwise be missing for whichever cases come after a `kernel` case.
  void release_cold_timer() { cold_timer_.reset(); }

  // While a case loads the GPU on purpose, the GPU's state is no cause for a warning.
  void expect_contention(bool expected) { contention_expected_ = expected; }

  // One problem lives at a time, which bounds the host memory. Either call ends the one before.
  Problem& problem(const std::shared_ptr<const ProblemSpec>& spec);
  std::span<std::byte> pinned_memory(std::size_t bytes);
  // Those of the live problem.
  Baselines& baselines() { return baselines_; }

  // `--device-memory`, or else most of what is free.
  [[nodiscard]] std::size_t device_memory_limit() const;

  // The devices and the limits on memory that the flags give, for `with_limits`.
  [[nodiscard]] PlanSpec limits() const;
  // With the pace that suits this machine, if kernels download pinned arrays.
  PlanSpec with_pace(PlanSpec spec, const Shape& shape);

  // As `trace_passes`. Where that cannot be done, it warns once and returns none.
  std::vector<Trace> trace(std::size_t passes, const std::function<void()>& work) const;

 private:
  [[nodiscard]] std::size_t calibration_memory() const;

  Options options_;
  std::optional<Nvml> nvml_;
  bool contention_expected_ = false;
  std::optional<LinkTracker> link_tracker_;
  std::optional<ColdTimer> cold_timer_;
  PinnedBuffer<std::byte> pinned_;
  std::shared_ptr<const ProblemSpec> live_spec_;
  std::optional<Problem> problem_;
  Baselines baselines_;
};

inline void add_to_label(Figures& figures, const std::string& words) {
  if (!words.empty()) figures.label += (figures.label.empty() ? "" : "; ") + words;
}

}  // namespace streamlap
