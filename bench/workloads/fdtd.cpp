#include "bench/workloads/fdtd.hpp"

#include <vector>

#include "kernels/fdtd/fdtd.hpp"
#include "kernels/fdtd/reference.hpp"
#include "kernels/noise.hpp"

namespace streamlap::bench {

Shape Fdtd::shape() const {
  return {.items = settings_.steps,
          .arrays = {{"fields and source", Role::carried,
                      (field_values() + settings_.steps) * sizeof(double)},
                     {"snapshots", Role::out, settings_.cells * sizeof(double)}},
          .scratch_per_chunk = settings_.many_steps_a_launch ? field_values() * sizeof(double) : 0,
          .replayable = true};
}

void Fdtd::launch(const Chunk& chunk, cudaStream_t stream) const {
  auto* state = chunk.array<double>(0);
  const kernels::FdtdSteps run{settings_.cells, chunk.count, state,
                               state + field_values() + chunk.offset, chunk.array<double>(1)};
  if (!settings_.many_steps_a_launch) return kernels::fdtd_stepwise(run, stream);
  kernels::fdtd_multistep(run, reinterpret_cast<double*>(chunk.scratch), stream);
}

// Noise, since zeros would hide a wrong halo.
void Fdtd::fill(const HostArrays& inputs) const {
  const auto state = inputs[0].as<double>();
  for (std::size_t index = 0; index < field_values(); ++index)
    state[index] = kernels::noise(0, index);
  for (std::size_t step = 0; step < settings_.steps; ++step)
    state[field_values() + step] = kernels::gaussian_source(step);
}

void Fdtd::verify(const HostArrays& inputs, const HostArrays& results) const {
  const std::size_t cells = settings_.cells;
  const auto initial = inputs[0].as<const double>();
  std::vector<double> state(initial.begin(), initial.end());
  std::vector<double> expected(cells);
  for (std::size_t step = 0; step < settings_.steps; ++step) {
    kernels::fdtd_reference(
        {cells, 1, state.data(), &state[field_values() + step], expected.data()});
    expect_values(
        "snapshots", results[1].as<const double>().subspan(step * cells, cells),
        [&](std::size_t cell) { return expected[cell]; }, 0, step * cells);
  }
}

}  // namespace streamlap::bench
