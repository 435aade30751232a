#include <utility>

#include "kernels/fdtd/fdtd.hpp"
#include "kernels/launch.cuh"
#include "streamlap/cuda.hpp"

namespace streamlap::kernels {
namespace {

constexpr int stepwise_threads = 256;
constexpr int block_cells = 1024;
// Each step spoils one more cell at a block's edges, so blocks overlap by a launch's steps.
constexpr std::size_t steps_with_halo = 64;
constexpr std::size_t steps_in_one_block = 256;
constexpr std::size_t cells_per_line = 16;

__global__ void update_ez(double* ez, const double* hy, const double* source, double* snapshot,
                          std::size_t cells) {
  const std::size_t cell = grid_thread_rank();
  if (cell >= cells) return;
  double value = 0;
  if (cell > 0 && cell + 1 < cells) {
    value = ez[cell] + (courant * (hy[cell] - hy[cell - 1]));
    if (cell == cells / 2) value += *source;
  }
  ez[cell] = value;
  snapshot[cell] = value;
}

__global__ void update_hy(const double* ez, double* hy, std::size_t cells) {
  const std::size_t cell = grid_thread_rank();
  if (cell + 1 < cells) hy[cell] += courant * (ez[cell + 1] - ez[cell]);
}

// A thread also tracks its left neighbour's Hy, so only Ez is exchanged: one barrier a step.
__global__ void __launch_bounds__(block_cells)
    advance_fields(FdtdSteps run, double* next_fields, int halo) {
  __shared__ double exchange[2][block_cells];
  __shared__ double source[steps_in_one_block];
  const int own = threadIdx.x;
  const auto cells = static_cast<std::int64_t>(run.cells);
  const std::int64_t cell = (std::int64_t{blockIdx.x} * (block_cells - (2 * halo))) + own - halo;
  const bool exists = cell >= 0 && cell < cells;
  const bool interior = cell > 0 && cell + 1 < cells;
  const bool reported = exists && own >= halo && own < block_cells - halo;

  double ez = exists ? run.fields[cell] : 0;
  double hy = exists ? run.fields[cells + cell] : 0;
  double left_hy = interior ? run.fields[cells + cell - 1] : 0;
  const int steps = static_cast<int>(run.steps);
  if (own < steps) source[own] = run.source[own];
  __syncthreads();

  for (int step = 0; step < steps; ++step) {
    ez = interior ? ez + (courant * (hy - left_hy)) : 0;
    if (interior && cell == cells / 2) ez += source[step];
    double* neighbours = exchange[step % 2];
    neighbours[own] = ez;
    if (reported) run.snapshots[(step * cells) + cell] = ez;
    __syncthreads();
    if (cell + 1 < cells) hy += courant * (neighbours[min(own + 1, block_cells - 1)] - ez);
    left_hy += courant * (ez - neighbours[max(own - 1, 0)]);
  }
  if (reported) {
    next_fields[cell] = ez;
    next_fields[cells + cell] = hy;
  }
}

}  // namespace

void fdtd_stepwise(const FdtdSteps& run, cudaStream_t stream) {
  const unsigned blocks = blocks_for(cuda::ceil_div(run.cells, std::size_t{stepwise_threads}));
  double* ez = run.fields;
  double* hy = run.fields + run.cells;
  for (std::size_t step = 0; step < run.steps; ++step) {
    update_ez<<<blocks, stepwise_threads, 0, stream>>>(
        ez, hy, run.source + step, run.snapshots + (step * run.cells), run.cells);
    check_launch("update_ez");
    update_hy<<<blocks, stepwise_threads, 0, stream>>>(ez, hy, run.cells);
    check_launch("update_hy");
  }
}

void fdtd_multistep(const FdtdSteps& run, double* spare_fields, cudaStream_t stream) {
  const bool one_block = run.cells <= block_cells;
  const std::size_t most_steps = one_block ? steps_in_one_block : steps_with_halo;
  // Several blocks cannot advance in place: they read each other's cells as halo.
  double* current = run.fields;
  double* next = one_block ? run.fields : spare_fields;
  for (std::size_t done = 0; done < run.steps; done += most_steps) {
    const FdtdSteps part{run.cells, std::min(most_steps, run.steps - done), current,
                         run.source + done, run.snapshots + (done * run.cells)};
    const std::size_t halo = one_block ? 0 : round_up(part.steps, cells_per_line);
    const unsigned blocks = blocks_for(cuda::ceil_div(run.cells, block_cells - (2 * halo)));
    advance_fields<<<blocks, block_cells, 0, stream>>>(part, next, static_cast<int>(halo));
    check_launch("advance_fields");
    std::swap(current, next);
  }
  if (current != run.fields) {
    copy_async(run.fields, current, 2 * run.cells * sizeof(double), cudaMemcpyDeviceToDevice,
               stream);
  }
}

}  // namespace streamlap::kernels
