// The model's error over the full grid of pinned plans. It times each plan and nothing else, so it
// takes seconds where `--sweep full` takes minutes. Rows go to standard output as CSV. It ends with
// the errors of the suite's prediction, of that from the first calibration alone (the adviser's)
// and of the closed form, and with how far two passes differed, which shows how steady the host
// was.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <numeric>

#include <fmt/format.h>

#include "bench/workloads/box_filter.hpp"
#include "bench/workloads/pixel_loss.hpp"
#include "bench/workloads/vector_sum.hpp"
#include "streamlap/detail/measure/grid.hpp"
#include "streamlap/detail/measure/pipeline_run.hpp"
#include "streamlap/detail/measure/workbench.hpp"
#include "streamlap/detail/model/model.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

// A link wavers over tenths of a second, so each plan is timed at several moments.
constexpr std::size_t passes = 3;
constexpr Microseconds time_a_pass = std::chrono::milliseconds(2);

// The largest first, so that memory is pinned once.
std::vector<ProblemSpec> problems() {
  const auto sum = [](std::size_t size) {
    return ProblemSpec{.workload = "vector_sum", .size = size, .make = [size] {
                         return std::make_unique<VectorSum>(SumSettings{size});
                       }};
  };
  const auto box = [] { return std::make_unique<BoxFilter>(box_fastest, Image{16384, 16384}); };
  const auto loss = [] {
    return std::make_unique<PixelLoss<float>>(LossVariant::fused_backward,
                                              kernels::LossInputs{64, 16, 256, 256});
  };
  return {sum(64 * mebi),
          sum(4 * mebi),
          sum(256 * kibi),
          {.workload = "box_filter", .size = 256 * mebi, .make = box},
          {.workload = "pixel_loss", .size = 64 * mebi, .make = loss}};
}

Microseconds mean_time(PlannedRun run) {
  run.time();
  Microseconds total{};
  int runs = 0;
  for (; total < time_a_pass; ++runs) total += run.time();
  return total / runs;
}

// The sizes of some relative errors.
class Errors {
 public:
  explicit Errors(const char* name) : name_(name) {}

  void add(Microseconds guess, Microseconds truth) {
    sizes_.push_back(std::abs((guess / truth) - 1));
  }

  void print() {
    std::ranges::sort(sizes_);
    fmt::print(stderr, "{}: median {:.1f}%, 90th percentile {:.1f}%, of {} plans\n", name_,
               100 * median(sizes_), 100 * sizes_.at(sizes_.size() * 9 / 10), sizes_.size());
  }

 private:
  const char* name_;
  std::vector<double> sizes_;
};

struct Timings {
  Plan plan;
  std::vector<Microseconds> predicted;
  std::vector<Microseconds> measured;
};

Microseconds mean_of(const std::vector<Microseconds>& times) {
  return std::reduce(times.begin(), times.end()) / times.size();
}

std::vector<Timings> time_grid(Workbench& bench, Problem& problem, Microseconds kernel) {
  const Shape& shape = problem.shape();
  std::vector<Timings> grid;
  for (const auto& spec : pipeline_grid(shape, Coverage::every_schedule, bench.options()).specs) {
    if (starts_pinned(spec.memory))
      grid.push_back({make_plan(shape, bench.with_pace(spec, shape))});
  }
  for (std::size_t pass = 0; pass < passes; ++pass) {
    for (auto& [plan, predicted, measured] : grid) {
      predicted.push_back(predict(plan, bench.current_profile(), kernel).value_or(Microseconds()));
      measured.push_back(mean_time({problem, plan.spec.memory, plan}));
    }
  }
  return grid;
}

void measure_grid() {
  Workbench bench({.full_sweep = true});
  RunInfo info;
  bench.open(info);
  const MachineProfile& profile = bench.profile();
  Errors of_model("model");
  Errors of_calibration("model, from the calibration alone");
  Errors of_closed_form("closed form");
  Errors of_repeating("the first pass against the last");
  fmt::print(
      "workload,size,schedule,streams,chunks,kernel_alone_us,real_time,predicted_us,"
      "closed_form_us,from_calibration_us\n");
  for (const ProblemSpec& named : problems()) {
    Problem& problem = bench.problem(std::make_shared<const ProblemSpec>(named));
    const Microseconds kernel =
        bench.baselines().kernel_alone(problem, bench.device_memory_limit());
    for (const auto& [plan, predicted, measured] : time_grid(bench, problem, kernel)) {
      const Microseconds time = mean_of(measured);
      const Microseconds from_calibration = predict(plan, profile, kernel).value_or(Microseconds());
      const Microseconds textbook = closed_form(plan, bench.current_profile(), kernel);
      of_model.add(mean_of(predicted), time);
      of_calibration.add(from_calibration, time);
      of_closed_form.add(textbook, time);
      of_repeating.add(measured.front(), measured.back());
      fmt::print("{},{},{},{},{},{:.1f},{:.1f},{:.1f},{:.1f},{:.1f}\n", named.workload, named.size,
                 name_of(plan.spec.schedule), plan.spec.streams, plan.spec.chunks, kernel.count(),
                 time.count(), mean_of(predicted).count(), textbook.count(),
                 from_calibration.count());
    }
  }
  for (Errors* errors : {&of_model, &of_calibration, &of_closed_form, &of_repeating})
    errors->print();
}

}  // namespace
}  // namespace streamlap::bench

int main() try { streamlap::bench::measure_grid(); } catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return streamlap::exit_failed;
}
