#include <bit>

#include "kernels/pixel_loss/fixed_tiles/fixed_tiles.hpp"
#include "kernels/pixel_loss/on_chip/kernel.cuh"
#include "kernels/pixel_loss/on_chip/on_chip.hpp"

namespace streamlap::kernels {
namespace loss {
namespace {

template <class T>
Sample sample_of(const LossBatch<T>& batch) {
  return {batch.channels, batch.pixels, sizeof(T), batch.gradient != nullptr};
}

// A column gets a thread for every four lines, as long as there are enough threads and a warp still
// covers `side_by_side` columns, which it can then publish in one coalesced store.
template <class T>
ReductionTable reduction_table(unsigned offset, unsigned lines, unsigned line_step,
                               unsigned columns, unsigned column_step, unsigned side_by_side,
                               unsigned threads = consumer_threads) {
  constexpr unsigned entry_bytes = sizeof(ByClass<T>);
  const unsigned threads_per_column = std::bit_floor(
      std::clamp<unsigned>(std::min(std::bit_ceil(cuda::ceil_div(lines, 4U)), threads / columns), 1,
                           warp_size / std::min(std::bit_ceil(columns), side_by_side)));
  return {.offset = offset,
          .columns = columns,
          .lines = static_cast<int>(lines),
          .column_bytes = column_step * entry_bytes,
          .line_bytes = line_step * entry_bytes,
          .threads_per_column = static_cast<int>(threads_per_column),
          .log_threads_per_column = std::countr_zero(threads_per_column),
          .step_bytes = threads_per_column * line_step * entry_bytes,
          .warps = cuda::ceil_div(static_cast<int>(columns * threads_per_column), warp_size)};
}

template <class T>
Params<T> params_for(const LossBatch<T>& batch, const Tiling& tiling, std::byte* scratch) {
  const TileShape& tile = tiling.tile;
  const SharedLayout& shared = tiling.shared;
  const WorkspaceLayout& workspace = tiling.workspace;
  const auto samples = static_cast<int>(batch.samples);
  const auto channels = static_cast<int>(batch.channels);
  const int sums = tile.samples * tile.entries();
  const int threads = tile.bands * tile.band_threads();
  const bool backward = batch.gradient != nullptr;
  Params<T> params{
      .batch = batch,
      .tiling = tiling,
      .samples = samples,
      .channels = channels,
      .pixels = static_cast<int>(batch.pixels),
      .last_pass = backward ? gradient_pass : loss_pass,
      .block_groups =
          std::min(tiling.blocks / tiling.blocks_per_sample, cuda::ceil_div(samples, tile.samples)),
      .pixels_per_thread = cuda::ceil_div(tile.pixels, tile.band_threads()),
      .pitch_bytes = tile.pitch * int{sizeof(T)},
      .copy = plan_copy(sample_of(batch), tiling, reinterpret_cast<std::uintptr_t>(batch.features)),
      .blocks_per_sample = FastDivisor(tiling.blocks_per_sample),
      .tile_pixels = FastDivisor(tile.pixels),
      .band_threads = FastDivisor(tile.band_threads()),
      .bands = FastDivisor(tile.bands),
      .rows_per_block = FastDivisor(workspace.rows_per_block),
      .totals = {shared.totals[0], backward ? shared.active_totals : shared.totals[1],
                 shared.totals[backward ? 1 : 0],
                 backward ? shared.active_totals : shared.totals[1]},
      .entries = tile.entries(),
      .sums = reduction_table<T>(shared.group_sums, tile.groups, sums, sums, 1,
                                 tiling.blocks_per_sample > 1 ? strip_rows : 1),
      .reader_sums = reduction_table<T>(
          shared.reader_sums, workspace.readers, workspace.rows_per_block, workspace.rows_per_block,
          1, workspace.reduce_scatter && !tiling.looks_ahead ? strip_rows : 1,
          tiling.reducing_threads()),
      .losses = reduction_table<T>(shared.losses, threads, 1, tile.samples, threads, 1),
      .features_end = batch.features + (batch.samples * batch.channels * batch.pixels),
      .mask_end = batch.mask + (batch.samples * batch.pixels),
      .workspaces = reinterpret_cast<ByClass<T>*>(scratch),
      .workspace_entries = tiling.workspace.entries(),
      .alpha = static_cast<T>(batch.margins.alpha),
      .beta = static_cast<T>(batch.margins.beta),
      .gradient_scale = 2 / static_cast<T>(batch.total_samples)};
  for (unsigned k = 0; k < max_pixels_per_thread; ++k) {
    params.pixel_offsets[k] = k * tile.band_threads();
    params.pixel_byte_offsets[k] = params.pixel_offsets[k] * sizeof(T);
  }
  return params;
}

template <class T, std::size_t nth = 0>
auto* kernel_for(int rows) {
  constexpr int candidate = row_counts[nth];
  if constexpr (nth + 1 < row_counts.size()) {
    if (rows != candidate) return kernel_for<T, nth + 1>(rows);
  }
  return on_chip_loss<T, candidate>;
}

}  // namespace

template <class T>
void launch_on_chip(const Tiling& tiling, const LossBatch<T>& batch, std::byte* scratch,
                    cudaStream_t stream) {
  const Params<T> params = params_for(batch, tiling, scratch);
  auto* kernel = kernel_for<T>(tiling.tile.rows);
  opt_in_to_max_shared_memory(kernel);
  // Blocks that wait for each other must be co-resident, whatever other streams are running.
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative,
                                  .val = {.cooperative = tiling.blocks_per_sample > 1}};
  const cudaLaunchConfig_t config{
      .gridDim = static_cast<unsigned>(params.block_groups * tiling.blocks_per_sample),
      .blockDim = block_threads,
      .dynamicSmemBytes = static_cast<std::size_t>(tiling.shared_bytes()),
      .stream = stream,
      .attrs = &cooperative,
      .numAttrs = 1};
  check(cudaLaunchKernelEx(&config, kernel, params), "on_chip_loss");
}

template void launch_on_chip(const Tiling&, const LossBatch<float>&, std::byte*, cudaStream_t);
template void launch_on_chip(const Tiling&, const LossBatch<double>&, std::byte*, cudaStream_t);

}  // namespace loss

Chip current_chip() {
  return {.multiprocessors = device_attribute(cudaDevAttrMultiProcessorCount),
          .shared_bytes = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin),
          .cooperative_launch = device_attribute(cudaDevAttrCooperativeLaunch) != 0};
}

template <class T>
LossPath loss_fused_within(const Chip& chip, const LossBatch<T>& batch, std::byte* scratch,
                           cudaStream_t stream) {
  if (loss::try_fixed_tiles(chip, batch, scratch, stream)) return LossPath::fixed_tiles;
  // The kernel counts samples in 32 bits.
  constexpr std::size_t max_samples = 1U << 30U;
  const loss::Tiling tiling = batch.samples <= max_samples
                                  ? loss::plan_tiling(loss::sample_of(batch), chip)
                                  : loss::Tiling{};
  if (tiling.path == LossPath::two_passes) {
    loss_two_pass_static(batch, scratch, stream);
  } else {
    loss::launch_on_chip(tiling, batch, scratch, stream);
  }
  return tiling.path;
}

template LossPath loss_fused_within(const Chip&, const LossBatch<float>&, std::byte*, cudaStream_t);
template LossPath loss_fused_within(const Chip&, const LossBatch<double>&, std::byte*,
                                    cudaStream_t);

}  // namespace streamlap::kernels
