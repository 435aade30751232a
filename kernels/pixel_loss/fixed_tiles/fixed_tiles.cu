#include <cooperative_groups.h>

#include "kernels/pixel_loss/fixed_tiles/fixed_tiles.hpp"
#include "kernels/pixel_loss/fixed_tiles/phases.cuh"
#include "kernels/pixel_loss/fixed_tiles/tile_load.cuh"

// A kernel for one shape of tile: a team of 256 threads, each with one pack of every channel. A
// block has up to three teams with a tile each in shared memory, and one loads while the others
// wait for their all-reduces. Where that shape suits the sample, it is faster than
// on_chip/kernel.cuh.
namespace streamlap::kernels::loss {
namespace {

// With fewer, a tile is too small to pay for its all-reduce.
constexpr int min_channels = 12;
constexpr int min_teams = 2;
constexpr int max_teams = 3;

template <class T>
struct TeamSums {
  WarpSums<T> own_tile;
  WarpSums<T> all_tiles;
};

// Shared memory: the load queue's counter, then for each team its sums, a copy of the sample's
// table of means for each warp (which saves a barrier), and the tile.
template <class T>
struct TeamLayout {
  static constexpr unsigned header = 128;
  unsigned tables;
  unsigned tile;
  unsigned team_bytes;

  explicit TeamLayout(std::size_t channels)
      : tables(sizeof(TeamSums<T>)),
        tile(
            round_up(tables + (team_warps * (channels + 1) * sizeof(Row<T>)), std::size_t{header})),
        team_bytes(tile + (channels * team_threads * sizeof(Pack<T>))) {}
};

__device__ unsigned team_index() { return threadIdx.x / team_threads; }
__device__ void sync_team() {
  named_barrier_sync(static_cast<int>(team_index()) + 1, team_threads);
}

template <class T>
__device__ ByClass<T> shuffle(ByClass<T> value, int source) {
  return {__shfl_sync(full_mask, value.negative, source),
          __shfl_sync(full_mask, value.positive, source)};
}

template <class T, bool backward, bool vectorised>
__global__ void __launch_bounds__(max_teams* team_threads, 1)
    fixed_tile_loss(LossBatch<T> batch, TileWorkspace<T> layout, TeamLayout<T> shared,
                    ByClass<T>* workspaces) {
  // Waiting warps take issue slots from working ones, and a turn with the gradient is twice as
  // long.
  constexpr unsigned queue_pause_ns = backward ? 200 : 100;
  const int channels = static_cast<int>(batch.channels);
  const unsigned entries = layout.entries(backward);
  const auto items = static_cast<unsigned>(batch.samples * layout.tiles);

  LoadQueue queue(reinterpret_cast<int*>(dynamic_shared()));
  std::byte* team_base =
      dynamic_shared() + TeamLayout<T>::header + (team_index() * shared.team_bytes);
  auto& sums = *reinterpret_cast<TeamSums<T>*>(team_base);
  auto* table =
      reinterpret_cast<Row<T>*>(team_base + shared.tables) + (team_warp() * (channels + 1));
  auto* packs = reinterpret_cast<Pack<T>*>(team_base + shared.tile) + team_rank();
  const auto features = [packs](int channel) { return packs[channel * team_threads]; };
  const auto pivot_at = [table](int channel) { return table[channel].pivot; };

  if (threadIdx.x == 0) queue.reset();
  clear_workspaces(workspaces, batch.samples * entries);
  const auto grid = cooperative_groups::this_grid();
  auto arrival = grid.barrier_arrive();
  if (team_index() == 0) prefetch_tile(batch, layout.tiles, blockIdx.x);
  grid.barrier_wait(std::move(arrival));  // NOLINT(*-move-const-arg): it takes an rvalue

#pragma unroll 1
  for (unsigned turn = team_index(); (turn * gridDim.x) + blockIdx.x < items;
       turn += blockDim.x / team_threads) {
    const unsigned item = (turn * gridDim.x) + blockIdx.x;
    const unsigned tile = item % layout.tiles;
    ThreadPixels<T, vectorised> pixels(batch, item / layout.tiles, tile);
    ByClass<T>* workspace = workspaces + (pixels.sample * entries);

    queue.wait_for_turn(turn, queue_pause_ns);
    const T pivot = pivot_of(batch, pixels.sample, min(lane_id(), channels - 1));
    start_loading(batch, pixels, packs);

    pixels.read_mask(batch);
    if (lane_id() < channels) table[lane_id()].pivot = pivot;
    queue.wait_for_own_copies();
    prefetch_tile(batch, layout.tiles, item + gridDim.x);

    // Gives each lane the whole sample's class sums for its row.
    const auto all_reduce = [&](ByClass<T>* lines) {
      sum_classes<T>(features, pivot_at, pixels, channels, 0, sums.own_tile);
      sync_team();
      publish_line(lines, layout, tile, lane_id(), channels, sums.own_tile);
      sum_lines(lines, layout, lane_id(), channels, sums.all_tiles);
      sync_team();
      return team_total<T>(sums.all_tiles);
    };
    const ByClass<T> totals = all_reduce(workspace);
    const ByClass<T> weights = reciprocals(shuffle(totals, channels));
    const ByClass<T> mean = means_of(totals, weights);
    if (lane_id() <= channels) table[lane_id()].mean = lane_id() < channels ? mean : weights;
    __syncwarp();
    publish_loss(batch, table, tile, pixel_hinges(batch, features, table, pixels),
                 workspace + layout.losses());

    if constexpr (backward) {
      const bool too_close = centre_hinge(batch, table) > 0;
      const ByClass<T> active = all_reduce(workspace + layout.active_sums());
      const ByClass<T> offset =
          gradient_offsets(mean, weights, active, shuffle(active, channels), too_close);
      ByClass<T>* offsets = sums.own_tile[team_warp()];  // free until the next tile
      if (lane_id() < channels) offsets[lane_id()] = offset;
      __syncwarp();
      write_gradient(batch, features, table, offsets, pixels);
    }
    __syncwarp();
  }

  for (std::size_t sample = ((threadIdx.x / warp_size) * gridDim.x) + blockIdx.x;
       sample < batch.samples; sample += grid_threads() / warp_size) {
    write_sample_loss(batch, sample, workspaces + (sample * entries) + layout.losses(),
                      layout.tiles);
  }
}

template <class T, bool backward>
auto* kernel_for(const LossBatch<T>& batch) {
  return can_vectorise(batch) ? fixed_tile_loss<T, backward, true>
                              : fixed_tile_loss<T, backward, false>;
}

// A sample that straddles two turns keeps its first tiles for longer. With the gradient's second
// all-reduce, that costs more than leaving a few multiprocessors idle.
unsigned grid_blocks(unsigned multiprocessors, unsigned tiles, std::size_t samples, bool backward) {
  const unsigned spare = multiprocessors % tiles;
  const unsigned idle = backward && spare <= multiprocessors / 32 ? spare : 0;
  return std::min<std::size_t>(multiprocessors - idle, samples * tiles);
}

}  // namespace

template <class T>
bool try_fixed_tiles(const Chip& chip, const LossBatch<T>& batch, std::byte* scratch,
                     cudaStream_t stream) {
  // A lane takes a row of the table, and one row is the counts.
  if (batch.channels < min_channels || batch.channels >= warp_size || !chip.cooperative_launch)
    return false;

  const TileWorkspace<T> layout(batch.channels, batch.pixels);
  const TeamLayout<T> shared(batch.channels);
  const unsigned teams = std::min<unsigned>(
      max_teams, (chip.shared_bytes - TeamLayout<T>::header) / shared.team_bytes);
  const std::size_t packs = batch.pixels / Pack<T>::size;
  const bool fills_tiles = batch.pixels % Pack<T>::size == 0 &&
                           packs + (packs / 8) >= std::size_t{layout.tiles} * team_threads;
  // Every team reads every tile's sums, which is slow with more than one turn's tiles.
  if (!fills_tiles || teams < min_teams || std::cmp_greater(layout.tiles, chip.multiprocessors))
    return false;

  const bool backward = batch.gradient != nullptr;
  auto* kernel = backward ? kernel_for<T, true>(batch) : kernel_for<T, false>(batch);
  opt_in_to_max_shared_memory(kernel);
  cudaLaunchAttribute cooperative{.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  const cudaLaunchConfig_t config{
      .gridDim = grid_blocks(chip.multiprocessors, layout.tiles, batch.samples, backward),
      .blockDim = teams * team_threads,
      .dynamicSmemBytes = TeamLayout<T>::header + (teams * shared.team_bytes),
      .stream = stream,
      .attrs = &cooperative,
      .numAttrs = 1};
  check(cudaLaunchKernelEx(&config, kernel, batch, layout, shared,
                           reinterpret_cast<ByClass<T>*>(scratch)),
        "fixed_tile_loss");
  return true;
}

template bool try_fixed_tiles(const Chip&, const LossBatch<float>&, std::byte*, cudaStream_t);
template bool try_fixed_tiles(const Chip&, const LossBatch<double>&, std::byte*, cudaStream_t);

}  // namespace streamlap::kernels::loss
