#include "kernels/box_filter/box_filter.hpp"
#include "kernels/box_filter/means.cuh"
#include "kernels/box_filter/strips.cuh"

// For wide windows. A thread keeps running sums of a cell's columns, and a window's sum is the
// difference of two prefix sums along them, so the work for a pixel does not depend on the radius.
// Shared memory has no room for the window's rows: the one that leaves is fetched a second time.
namespace streamlap::kernels {
namespace box {
namespace {

constexpr int min_threads = 128;
constexpr int max_threads = 512;
constexpr int cell_words = cell / 4;

// A warp's shared memory. Steps use the two sets of prefix sums in turn, which saves a barrier.
struct WarpShared {
  struct Prefixes {
    uint4 words[cell_words][warp_size];
  };
  Prefixes prefixes[2];
  uint4 staged[warp_size];
  alignas(cell) std::uint32_t totals[2];
};

// A thread sums the columns this far to the right of the pixels that it writes. Being even, it puts
// the window's two ends whole vectors of sums apart.
__host__ __device__ int lead_of(int radius) { return radius + (radius % 2); }

// A block's first threads only supply sums to the others. An even number of them keeps its stores
// in whole 32-byte sectors.
__host__ __device__ int halo_cells(int radius) {
  return round_up(cuda::ceil_div(2 * lead_of(radius), cell), 2);
}

// Each sum takes in its own column and those before it in the same word.
template <int sign>
__device__ void add_row(std::uint32_t (&sums)[cell], uint4 pixels) {
  const std::uint32_t words[] = {pixels.x, pixels.y, pixels.z, pixels.w};
  constexpr std::uint32_t all_four = sign > 0 ? 0x01010101U : 0xFFFFFFFFU;
#pragma unroll
  for (int x = 0; x < cell; ++x)
    add_weighted(sums[x], words[x / 4], all_four >> (8 * (3 - (x % 4))));
}

// Turns column sums into window sums. Sums may wrap round: their differences are still right.
//
// For an even radius a window is its thread's prefix sum through a column, less another thread's
// prefix sum before a column. For an odd radius it is the other way round.
template <bool odd_radius, bool widest>
class PrefixSums {
 public:
  __device__ PrefixSums(WarpShared* warps, int radius) : warps_(warps) {
#pragma unroll
    for (int word = 0; word < cell_words; ++word) {
      const int source =
          max((static_cast<int>(threadIdx.x) * cell_words) + word - (lead_of(radius) / 2), 0);
      const int thread = source / cell_words;
      source_warps_[word] = thread / warp_size;
      sources_[word] =
          &warps[thread / warp_size].prefixes[0].words[source % cell_words][thread % warp_size];
    }
  }

  // The block must synchronise between this and `finish`.
  __device__ void post(const std::uint32_t (&sums)[cell], int turn) {
    const std::uint32_t own = sums[3] + sums[7] + sums[11] + sums[15];
    std::uint32_t through_own = own;
#pragma unroll
    for (int distance = 1; distance < warp_size; distance *= 2) {
      const std::uint32_t before = __shfl_up_sync(full_mask, through_own, distance);
      if (lane_id() >= distance) through_own += before;
    }
    WarpShared& shared = warps_[own_warp()];
    if (lane_id() == warp_size - 1) shared.totals[turn] = through_own;
    std::uint32_t before = through_own - own;
#pragma unroll
    for (int word = 0; word < cell_words; ++word) {
      const auto prefix = [&](int i) {
        return before + within_word(sums, word, i + (odd_radius ? 1 : 0));
      };
      shared.prefixes[turn].words[word][lane_id()] = {prefix(0), prefix(1), prefix(2), prefix(3)};
      before_words_[word] = before;
      before += within_word(sums, word, 4);
    }
  }

  __device__ void finish(const std::uint32_t (&sums)[cell], int turn,
                         std::uint32_t (&windows)[cell]) const {
    // Prefix sums start again in each warp. A thread's sources lie in one warp, or in two.
    const int nearest = widest ? source_warps_[cell_words - 1] : own_warp();
    std::uint32_t between = 0;
#pragma unroll 1
    for (int warp = nearest; warp < own_warp(); ++warp) between += warps_[warp].totals[turn];
    const std::uint32_t further = warps_[source_warps_[0]].totals[turn];
#pragma unroll
    for (int word = 0; word < cell_words; ++word) {
      const uint4 vector = sources_[word][turn * cell_words * warp_size];
      const std::uint32_t start[] = {vector.x, vector.y, vector.z, vector.w};
      const std::uint32_t base = keep_in_register(before_words_[word] + between +
                                                  (source_warps_[word] < nearest ? further : 0));
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        windows[(4 * word) + i] =
            base + within_word(sums, word, i + (odd_radius ? 0 : 1)) - start[i];
      }
    }
  }

 private:
  __device__ static int own_warp() { return static_cast<int>(threadIdx.x / warp_size); }
  __device__ static std::uint32_t within_word(const std::uint32_t (&sums)[cell], int word,
                                              int columns) {
    return columns == 0 ? 0 : sums[(4 * word) + columns - 1];
  }

  WarpShared* warps_;
  const uint4* sources_[cell_words];
  int source_warps_[cell_words];
  std::uint32_t before_words_[cell_words];
};

// The widest windows need integer division, and can span several warps.
template <bool widest>
using DivisorFor = std::conditional_t<widest, IntegerDivisor, FloatDivisor>;

// With a fourth row, the largest radius would not fit into 64 KiB.
template <bool widest>
constexpr int rows_ahead_for = widest ? 3 : 4;

template <bool odd_radius, bool widest>
__global__ void __launch_bounds__(max_threads, 1)
    box_wide(const __grid_constant__ BoxBand band, Strips strips, DivisorFor<widest> divisor) {
  constexpr int rows_ahead = rows_ahead_for<widest>;
  const int side = (2 * band.radius) + 1;
  const Strip strip(band, strips);
  const int halo = halo_cells(band.radius);
  const std::int64_t x = strip.x - (halo * cell);
  RowStream<rows_ahead> entering(band, strip, x + lead_of(band.radius), halo + strips.cells);
  RowStream<rows_ahead> leaving(band, strip, x + lead_of(band.radius), halo + strips.cells);

  // The warps' parts, then slots of an entering and a leaving row.
  auto* warps = reinterpret_cast<WarpShared*>(dynamic_shared());
  auto* ring = reinterpret_cast<std::byte*>(warps + (blockDim.x / warp_size));
  const int pitch = (blockDim.x + 1) * cell;
  int slot = 0;
  const auto fetch = [&](bool both) {
    entering.fetch(ring + slot);
    if (both) leaving.fetch(ring + slot + pitch);
    cp_async_commit();
    slot += 2 * pitch;
    if (slot == 2 * pitch * rows_ahead) slot = 0;
  };
  const auto wait_for_next_row = [] {
    cp_async_wait<rows_ahead - 2>();
    __syncthreads();
  };
#pragma unroll 1
  for (int row = 0; row < rows_ahead; ++row) fetch(row >= side);
  wait_for_next_row();

  std::uint32_t sums[cell] = {};
#pragma unroll 1
  for (int row = 0; row < side; ++row) {
    add_row<+1>(sums, entering.read(ring + slot));
    wait_for_next_row();
    fetch(row + rows_ahead >= side);
  }

  const int warp_x = static_cast<int>(threadIdx.x / warp_size) * warp_pixels;
  const int block_end = min((halo + strips.cells) * cell, clamp_to_int(band.width - x));
  const RowWriter writer(max((halo * cell) - warp_x, 0),
                         min(max(block_end - warp_x, 0), warp_pixels),
                         warps[threadIdx.x / warp_size].staged);
  PrefixSums<odd_radius, widest> window_sums(warps, band.radius);
  std::uint8_t* to = band.output + (strip.y * band.width) + x + warp_x;
  const auto step = [&](int turn) {
    const uint4 entered = entering.read(ring + slot);
    add_row<-1>(sums, leaving.read(ring + slot + pitch));
    add_row<+1>(sums, entered);
    window_sums.post(sums, turn);
    wait_for_next_row();
    fetch(true);
    std::uint32_t means[cell];
    window_sums.finish(sums, turn, means);
#pragma unroll
    for (std::uint32_t& mean : means) mean = divisor.quotient(mean);
    const auto word = [&](int i) {
      return packed(means[i], means[i + 1], means[i + 2], means[i + 3]);
    };
    writer.write<false>(to, {word(0), word(4), word(8), word(12)});
    to += entering.stride();
  };
#pragma unroll 1
  for (int row = 0; row < strip.rows; row += 2) {
    step(0);
    if (row + 1 < strip.rows) step(1);
  }
}

template <bool widest>
void launch_wide(const BoxBand& band, cudaStream_t stream) {
  constexpr int ring_rows = 2 * rows_ahead_for<widest>;
  constexpr int warp_bytes = sizeof(WarpShared) + (ring_rows * warp_pixels);
  const int room = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin) - (ring_rows * cell);
  // The last thread that fetches holds only the end of its neighbour's pixels.
  const int spare_threads = halo_cells(band.radius) + 2;
  const int threads = std::clamp(round_up(5 * spare_threads, warp_size), min_threads,
                                 std::min(max_threads, room / warp_bytes * warp_size));
  const int shared_bytes = (threads / warp_size * warp_bytes) + (ring_rows * cell);

  auto* kernel = band.radius % 2 != 0 ? box_wide<true, widest> : box_wide<false, widest>;
  opt_in_to_max_shared_memory(kernel);
  Strips strips(band, threads - spare_threads);
  // One wave, since each strip reads a whole window of rows before it writes its first.
  const unsigned blocks = strips.divide_rows(band, resident_blocks(kernel, threads, shared_bytes));
  const cudaLaunchConfig_t config{.gridDim = blocks,
                                  .blockDim = static_cast<unsigned>(threads),
                                  .dynamicSmemBytes = static_cast<std::size_t>(shared_bytes),
                                  .stream = stream};
  check(cudaLaunchKernelEx(&config, kernel, band, strips, DivisorFor<widest>(area_of(band))),
        "box_wide");
}

}  // namespace
}  // namespace box

void box_tuned_runtime(const BoxBand& band, cudaStream_t stream) {
  using namespace box;
  require_radius(band, 0, largest_box_radius);
  if (band.radius <= largest_narrow_radius) return launch_narrow(band, stream);
  if (area_of(band) <= FloatDivisor::largest_area) return launch_wide<false>(band, stream);
  launch_wide<true>(band, stream);
}

}  // namespace streamlap::kernels
