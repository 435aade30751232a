// The model's error over the full grid of pinned plans. It times each plan and nothing else, so it
// takes seconds where `--sweep full` takes minutes. Rows go to standard output as CSV.
#include <algorithm>
#include <array>
#include <cmath>
#include <iostream>
#include <numeric>

#include <fmt/format.h>

#include "bench/workloads/box_filter.hpp"
#include "bench/workloads/pixel_loss.hpp"
#include "bench/workloads/vector_sum.hpp"
#include "streamlap/detail/measure/baselines.hpp"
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

Microseconds mean_time(PipelineRun run) {
  run.time();
  Microseconds total{};
  int runs = 0;
  for (; total < time_a_pass; ++runs) total += run.time();
  return total / runs;
}

void summarise(const char* name, std::vector<double> errors) {
  std::ranges::sort(errors);
  fmt::print(stderr, "{}: median {:.1f}%, 90th percentile {:.1f}%, of {} plans\n", name,
             100 * median(errors), 100 * errors.at(errors.size() * 9 / 10), errors.size());
}

void measure_grid() {
  Workbench bench({.full_sweep = true});
  RunInfo info;
  bench.open(info);
  const MachineProfile& profile = bench.profile();
  std::vector<double> of_model;
  std::vector<double> of_closed_form;
  std::vector<double> of_repeating;
  fmt::print(
      "workload,size,schedule,streams,chunks,kernel_alone_us,real_time,predicted_us,"
      "closed_form_us\n");
  for (const ProblemSpec& named : problems()) {
    Problem& problem = bench.problem(std::make_shared<const ProblemSpec>(named));
    const Shape& shape = problem.shape();
    const Microseconds kernel = kernel_alone_time(problem, bench.device_memory_limit());
    auto specs = pipeline_grid(shape, Coverage::every_schedule, bench.options()).specs;
    std::erase_if(specs, [](const PlanSpec& spec) { return !starts_pinned(spec.memory); });
    const auto plan_of = [&](const PlanSpec& spec) {
      return make_plan(shape, bench.with_pace(spec, shape));
    };
    std::vector<std::array<Microseconds, passes>> times(specs.size());
    for (std::size_t pass = 0; pass < passes; ++pass) {
      for (std::size_t index = 0; const PlanSpec& spec : specs)
        times[index++].at(pass) = mean_time({problem, spec.memory, plan_of(spec)});
    }
    for (std::size_t index = 0; const PlanSpec& spec : specs) {
      const Plan plan = plan_of(spec);
      const Microseconds predicted = predict(plan, profile, kernel).value_or(Microseconds());
      const Microseconds textbook = closed_form(plan, profile, kernel);
      const auto& own = times[index++];
      const Microseconds time = std::reduce(own.begin(), own.end()) / passes;
      of_repeating.push_back(std::abs((own.front() / own.back()) - 1));
      of_model.push_back(std::abs((predicted / time) - 1));
      of_closed_form.push_back(std::abs((textbook / time) - 1));
      fmt::print("{},{},{},{},{},{:.1f},{:.1f},{:.1f},{:.1f}\n", named.workload, named.size,
                 name_of(spec.schedule), spec.streams, spec.chunks, kernel.count(), time.count(),
                 predicted.count(), textbook.count());
    }
  }
  summarise("model", of_model);
  summarise("closed form", of_closed_form);
  summarise("the first pass against the last", of_repeating);
}

}  // namespace
}  // namespace streamlap::bench

int main() try { streamlap::bench::measure_grid(); } catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return streamlap::exit_failed;
}
