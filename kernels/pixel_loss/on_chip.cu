#include "kernels/pixel_loss/fixed_tiles.hpp"
#include "kernels/pixel_loss/on_chip.cuh"
#include "kernels/pixel_loss/pixel_loss.hpp"

namespace streamlap::kernels {
namespace loss {
namespace {

template <class T>
bool is_aligned(const LossBatch<T>& batch) {
  return in_whole_packs(batch) && reinterpret_cast<std::uintptr_t>(batch.mask) % Pack<T>::size == 0;
}

template <class T>
Job<T> job_for(const LossBatch<T>& batch, const Tiling& tiling, std::byte* scratch) {
  const int last_pass = batch.gradient != nullptr ? for_gradient : for_loss;
  const auto samples = static_cast<int>(batch.samples);
  const int channel_lines = cuda::ceil_div(tiling.pixels * int{sizeof(T)}, cache_line_bytes);
  return {.batch = batch,
          .tiling = tiling,
          .samples = samples,
          .channels = static_cast<int>(batch.channels),
          .pixels = static_cast<int>(batch.pixels),
          .sample_values = batch.channels * batch.pixels,
          .aligned = is_aligned(batch),
          .last_pass = last_pass,
          .items = cuda::ceil_div(samples, tiling.samples) * tiling.tiles,
          .boards = reinterpret_cast<ByClass<T>*>(scratch),
          .board_entries = tiling.board_start(last_pass),
          .board_starts = {tiling.board_start(for_means), tiling.board_start(for_loss)},
          .by_team_threads = Divisor(tiling.team_threads),
          .by_lanes = Divisor(tiling.shape.lanes),
          .by_tile_threads = Divisor(tiling.shape.threads()),
          .by_tiles = Divisor(tiling.tiles),
          .by_channel_lines = Divisor(channel_lines),
          .channels_prefetched = tiling.team_threads / channel_lines,
          .alpha = static_cast<T>(batch.margins.alpha),
          .beta = static_cast<T>(batch.margins.beta),
          .gradient_scale = 2 / static_cast<T>(batch.total_samples)};
}

template <class T, std::size_t nth = 0>
auto kernel_for(const Tiling& tiling) -> void (*)(Job<T>) {
  constexpr int packs = pack_counts[nth];
  if constexpr (nth + 1 < pack_counts.size()) {
    if (tiling.shape.packs != packs) return kernel_for<T, nth + 1>(tiling);
  }
  if constexpr (can_walk(packs)) {
    if (tiling.rounds > 1) return on_chip_loss<T, packs, true>;
  }
  return on_chip_loss<T, packs, false>;
}

template <class T>
void launch_on_chip(const Tiling& tiling, const LossBatch<T>& batch, std::byte* scratch,
                    cudaStream_t stream) {
  const Job<T> job = job_for(batch, tiling, scratch);
  auto* kernel = kernel_for<T>(tiling);
  allow_all_shared_memory(kernel);
  // Blocks that wait for each other must all be resident, whatever other streams are running.
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative,
                                  .val = {.cooperative = tiling.tiles > 1}};
  const cudaLaunchConfig_t config{
      .gridDim = static_cast<unsigned>(std::min(tiling.blocks, job.items)),
      .blockDim = static_cast<unsigned>(tiling.teams * tiling.team_threads),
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
  const loss::Sample sample{batch.channels, batch.pixels, sizeof(T), batch.gradient != nullptr};
  const loss::Tiling tiling =
      batch.samples <= most_samples ? loss::plan_tiling(sample, chip) : loss::Tiling{};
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
