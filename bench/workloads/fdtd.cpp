#include "bench/workloads/fdtd.hpp"

#include <vector>

#include "kernels/fdtd/fdtd.hpp"
#include "kernels/fdtd/reference.hpp"
#include "kernels/noise.hpp"
#include "streamlap/pipeline.hpp"

namespace streamlap::bench {
namespace {

enum FdtdArray : std::uint8_t { fields_array, source_array, snapshots_array };

FunctionWorkload define(const FdtdSettings& settings) {
  const std::size_t field_bytes = 2 * settings.cells * sizeof(double);
  return Pipeline(
             settings.steps, Carried<double>("fields", 2 * settings.cells),
             Shared<double>("source", settings.steps), Out<double>("snapshots", settings.cells),
             PipelineOptions{.scratch_per_chunk = settings.many_steps_a_launch ? field_bytes : 0,
                             .replayable = true},
             [settings](Launch at, Span<double> fields, Span<const double> source,
                        Span<double> snapshots) {
               const kernels::FdtdSteps run{settings.cells, at.count, fields.data(),
                                            source.data() + at.offset, snapshots.data()};
               if (!settings.many_steps_a_launch) return kernels::fdtd_stepwise(run, at.stream);
               kernels::fdtd_multistep(run, reinterpret_cast<double*>(at.scratch), at.stream);
             })
      .workload(settings.steps);
}

}  // namespace

Fdtd::Fdtd(const FdtdSettings& settings) : DefinedWorkload(define(settings)), settings_(settings) {}

// Noise, since zeros would hide a wrong halo.
void Fdtd::fill(const HostArrays& inputs) const {
  for (std::size_t index = 0; double& value : inputs[fields_array].as<double>())
    value = kernels::noise(0, index++);
  for (std::size_t step = 0; double& value : inputs[source_array].as<double>())
    value = kernels::gaussian_source(step++);
}

void Fdtd::verify(const HostArrays& inputs, const HostArrays& results) const {
  const std::size_t cells = settings_.cells;
  const auto initial = inputs[fields_array].as<const double>();
  std::vector<double> fields(initial.begin(), initial.end());
  std::vector<double> expected(cells);
  for (std::size_t step = 0; step < settings_.steps; ++step) {
    kernels::fdtd_reference(
        {cells, 1, fields.data(), &inputs[source_array].as<const double>()[step], expected.data()});
    expect_values(
        "snapshots", results[snapshots_array].as<const double>().subspan(step * cells, cells),
        [&](std::size_t cell) { return expected[cell]; }, 0, step * cells);
  }
  expect_values("fields", results[fields_array].as<const double>(),
                [&](std::size_t index) { return fields[index]; });
}

}  // namespace streamlap::bench
