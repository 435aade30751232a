#include "kernels/pixel_loss/fixed_tiles.hpp"
#include "kernels/pixel_loss/on_chip.cuh"
#include "kernels/pixel_loss/pixel_loss.hpp"

namespace streamlap::kernels {
namespace loss {
namespace {

template <class T>
Sample sample_of(const LossBatch<T>& batch) {
  return {batch.channels, batch.pixels, sizeof(T), batch.gradient != nullptr};
}

// A column gets an adder for every four lines, while threads last and a warp still has
// `side_by_side` columns, which it can then post in one store.
template <class T>
Table table_of(unsigned offset, unsigned lines, unsigned line_step, unsigned columns,
               unsigned column_step, unsigned side_by_side, unsigned threads = holders) {
  constexpr unsigned entry_bytes = sizeof(ByClass<T>);
  const unsigned adders = std::bit_floor(
      std::clamp<unsigned>(std::min(std::bit_ceil(cuda::ceil_div(lines, 4U)), threads / columns), 1,
                           warp_size / std::min(std::bit_ceil(columns), side_by_side)));
  return {.offset = offset,
          .columns = columns,
          .lines = static_cast<int>(lines),
          .column_bytes = column_step * entry_bytes,
          .line_bytes = line_step * entry_bytes,
          .adders = static_cast<int>(adders),
          .log_adders = std::countr_zero(adders),
          .step_bytes = adders * line_step * entry_bytes,
          .warps = cuda::ceil_div(static_cast<int>(columns * adders), warp_size)};
}

template <class T>
Job<T> job_for(const LossBatch<T>& batch, const Tiling& tiling, std::byte* scratch) {
  const TileShape& tile = tiling.tile;
  const SharedLayout& shared = tiling.shared;
  const Board& board = tiling.board;
  const auto samples = static_cast<int>(batch.samples);
  const auto channels = static_cast<int>(batch.channels);
  const int sums = tile.samples * tile.entries();
  const int threads = tile.bands * tile.lanes();
  const bool backward = batch.gradient != nullptr;
  const CopyPlan copy =
      plan_copy(sample_of(batch), tiling, reinterpret_cast<std::uintptr_t>(batch.features));
  Job<T> job{.batch = batch,
             .tiling = tiling,
             .samples = samples,
             .channels = channels,
             .pixels = static_cast<int>(batch.pixels),
             .last_pass = backward ? for_gradient : for_loss,
             .teams = std::min(tiling.blocks / tiling.parts, cuda::ceil_div(samples, tile.samples)),
             .steps = cuda::ceil_div(tile.pixels, tile.lanes()),
             .pitch_bytes = tile.pitch * int{sizeof(T)},
             .copy = copy,
             .run_columns = Divisor(copy.columns),
             .run_cache_lines = Divisor(ceil_div(copy.columns * chunk_bytes, cache_line_bytes)),
             .parts = Divisor(tiling.parts),
             .tile_pixels = Divisor(tile.pixels),
             .lanes = Divisor(tile.lanes()),
             .bands = Divisor(tile.bands),
             .rows_gathered = Divisor(board.rows_gathered),
             .totals = {shared.totals[0], backward ? shared.active_totals : shared.totals[1],
                        shared.totals[backward ? 1 : 0],
                        backward ? shared.active_totals : shared.totals[1]},
             .entries = tile.entries(),
             .sums = table_of<T>(shared.group_sums, tile.groups, sums, sums, 1,
                                 tiling.parts > 1 ? strip_rows : 1),
             .gathered = table_of<T>(
                 shared.mailbox, board.readers, board.rows_gathered, board.rows_gathered, 1,
                 board.relays && !tiling.looks_ahead ? strip_rows : 1, tiling.crew()),
             .losses = table_of<T>(shared.losses, threads, 1, tile.samples, threads, 1),
             .features_end = batch.features + (batch.samples * batch.channels * batch.pixels),
             .mask_end = batch.mask + (batch.samples * batch.pixels),
             .boards = reinterpret_cast<ByClass<T>*>(scratch),
             .board_entries = tiling.board.entries(),
             .alpha = static_cast<T>(batch.margins.alpha),
             .beta = static_cast<T>(batch.margins.beta),
             .gradient_scale = 2 / static_cast<T>(batch.total_samples)};
  for (unsigned k = 0; k < most_pixels_held; ++k) {
    job.pixel_steps[k] = k * tile.lanes();
    job.pixel_bytes[k] = job.pixel_steps[k] * sizeof(T);
  }
  return job;
}

template <class T, std::size_t nth = 0>
auto* kernel_for(int rows) {
  constexpr int its_rows = row_counts[nth];
  if constexpr (nth + 1 < row_counts.size()) {
    if (rows != its_rows) return kernel_for<T, nth + 1>(rows);
  }
  return on_chip_loss<T, its_rows>;
}

template <class T>
void launch_on_chip(const Tiling& tiling, const LossBatch<T>& batch, std::byte* scratch,
                    cudaStream_t stream) {
  const Job<T> job = job_for(batch, tiling, scratch);
  auto* kernel = kernel_for<T>(tiling.tile.rows);
  allow_all_shared_memory(kernel);
  // Blocks that wait for each other must all be resident, whatever other streams are running.
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative,
                                  .val = {.cooperative = tiling.parts > 1}};
  const cudaLaunchConfig_t config{
      .gridDim = static_cast<unsigned>(job.teams * tiling.parts),
      .blockDim = block_threads,
      .dynamicSmemBytes = static_cast<std::size_t>(tiling.shared_bytes()),
      .stream = stream,
      .attrs = &cooperative,
      .numAttrs = 1};
  check(cudaLaunchKernelEx(&config, kernel, job), "on_chip_loss");
}

}  // namespace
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
  constexpr std::size_t most_samples = 1U << 30U;
  const loss::Tiling tiling = batch.samples <= most_samples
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
