#include "streamlap/detail/measure/kernel_measurement.hpp"

#include <algorithm>

#include "streamlap/detail/cuda/nvtx.hpp"
#include "streamlap/detail/measure/resident.hpp"
#include "streamlap/detail/timing/kernel_times.hpp"
#include "streamlap/detail/timing/occupancy.hpp"
#include "streamlap/plan.hpp"

namespace streamlap {
namespace {

// Filling a problem takes long, so a card that is too small is found out first.
Problem& problem_that_fits(const std::shared_ptr<const ProblemSpec>& spec, Workbench& bench) {
  require_device_memory(make_plan(spec->make()->shape(), {}).arena_bytes);
  return bench.problem(spec);
}

class KernelMeasurement : public Measurement {
 public:
  KernelMeasurement(const std::shared_ptr<const ProblemSpec>& spec, Workbench& bench)
      : size_(spec->size),
        timer_(&bench.cold_timer()),
        problem_(&problem_that_fits(spec, bench)),
        run_(problem_->workload(), make_plan(shape(), {}), problem_->arrays(Memory::pinned)),
        changes_its_input_(has_role(shape(), Role::in_out) || carries_state(shape())) {
    const NvtxRange range("warm-up");
    if (shape().waits_on_host) gate_.leave_open();
    upload();
    run_.issue_all(StepKind::compute);
    synchronize_stream(stream());
    if (bench.options().take_turns) return;
    describe_kernels(bench.trace(1, [&] { run_.issue_all(StepKind::compute); }));
  }

  void prepare(bool last) override {
    if (last) {
      problem_->poison(Memory::pinned, run_.resources());
      upload();
    }
    // The copy is sampled throughout, but is not allowed to take much longer than the kernels do.
    if (floor_.empty() || owed_to_floor_ > Microseconds::zero()) {
      const NvtxRange range("floor");
      const Microseconds copy = timer_->time_reference_copy(stream());
      floor_.add(copy * (static_cast<double>(traffic_of(shape())) / ColdTimer::reference_traffic));
      owed_to_floor_ -= copy / 2;
    }
  }

  void prepare_for_time_only() override {}

  Microseconds iterate() override {
    const Microseconds time = gate_.time(
        stream(),
        [&] {
          const NvtxRange range("timed iteration");
          run_.issue_all(StepKind::compute);
        },
        [&] {
          if (changes_its_input_) upload();
          timer_->empty_cache(stream());
        });
    owed_to_floor_ += time;
    return time;
  }

  Figures conclude(Microseconds mean) override {
    const NvtxRange range("verification");
    run_.issue_all(StepKind::download);
    synchronize_stream(stream());
    run_.rewind();
    run_.issue_all(StepKind::collect);
    problem_->workload().finish(run_.results());
    problem_->verify(run_.results());

    Figures figures = fixed_;
    figures.verified = 1;
    figures.set_floor(floor_.take(), mean);
    figures.bytes_per_second = per_second(traffic_of(shape()), mean);
    figures.items_per_second = per_second(size_, mean);
    if (gate_.stays_open())
      figures.label = shape().waits_on_host ? "host waits: no gate" : "no gate";
    add_to_label(figures, problem_->workload().row_label());
    return figures;
  }

 private:
  [[nodiscard]] cudaStream_t stream() const { return run_.resources().streams.front().get(); }
  [[nodiscard]] const Shape& shape() const { return problem_->shape(); }

  void upload() {
    problem_->restore(Memory::pinned);
    run_.issue_all(StepKind::upload);
    synchronize_stream(stream());
  }

  void describe_kernels(const std::vector<Trace>& traces) {
    if (traces.empty()) return;
    const Activity longest = std::ranges::max(traces.front(), {}, [](const Activity& activity) {
      return std::pair(activity.kind == ActivityKind::kernel, activity.length());
    });
    if (longest.kind != ActivityKind::kernel) return;
    fixed_.kernel_busy_us = overlap_of(traces.front()).busy.kernel.count();
    fixed_.kernel_times_us = kernel_times(traces.front());
    fixed_.registers = longest.resources.registers;
    fixed_.shared_static_bytes = longest.resources.shared_static_bytes;
    fixed_.shared_dynamic_bytes = longest.resources.shared_dynamic_bytes;
    fixed_.occupancy = theoretical_occupancy(longest.resources);
  }

  std::size_t size_;
  ColdTimer* timer_;
  Problem* problem_;
  StepwiseRun run_;
  bool changes_its_input_;
  Gate gate_;
  Figures fixed_;
  RunningMean floor_;
  Microseconds owed_to_floor_{};
};

}  // namespace

std::unique_ptr<Measurement> measure_kernel(const std::shared_ptr<const ProblemSpec>& spec,
                                            Workbench& bench) {
  return std::make_unique<KernelMeasurement>(spec, bench);
}

}  // namespace streamlap
