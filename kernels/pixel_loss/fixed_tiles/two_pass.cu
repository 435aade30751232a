#include "kernels/pixel_loss/fixed_tiles/phases.cuh"
#include "kernels/pixel_loss/pixel_loss.hpp"

// The fused phases, with a kernel boundary at each reduction across tiles. It takes any shape on
// any device, and pays with a second read of the features (a third for the gradient).
namespace streamlap::kernels {
namespace loss {
namespace {

// For each sample: its workspace of partial sums, its table of means, and the gradient's offsets.
template <class T>
struct TwoPassBuffers {
  TileWorkspace<T> layout;
  std::size_t table_start;
  std::size_t offsets_start;
  std::size_t sample_bytes;
  std::byte* scratch;

  TwoPassBuffers(std::size_t channels, std::size_t pixels, std::byte* memory)
      : layout(channels, pixels),
        table_start(layout.entries(true) * sizeof(ByClass<T>)),
        offsets_start(table_start + ((channels + 1) * sizeof(Row<T>))),
        sample_bytes(round_up(offsets_start + (channels * sizeof(ByClass<T>)), std::size_t{128})),
        scratch(memory) {}

  template <class Entry>
  __device__ Entry* at(std::size_t sample, std::size_t start) const {
    return reinterpret_cast<Entry*>(scratch + (sample * sample_bytes) + start);
  }
  __device__ ByClass<T>* workspace(std::size_t sample) const { return at<ByClass<T>>(sample, 0); }
  __device__ Row<T>* table(std::size_t sample) const { return at<Row<T>>(sample, table_start); }
  __device__ ByClass<T>* offsets(std::size_t sample) const {
    return at<ByClass<T>>(sample, offsets_start);
  }
};

template <class T>
struct SharedSums {
  WarpSums<T> sums;
};

// A block's tile, read from global memory.
template <class T, bool vectorised>
struct GlobalTile {
  unsigned index;
  ThreadPixels<T, vectorised> pixels;
  const T* values;
  std::size_t channel_stride;

  __device__ GlobalTile(const LossBatch<T>& batch, unsigned tiles, unsigned item)
      : index(item % tiles),
        pixels(batch, item / tiles, index),
        values(batch.features + pixels.offset(batch)),
        channel_stride(batch.pixels) {
    pixels.read_mask(batch);
  }

  __device__ Pack<T> operator()(int channel) const {
    const T* from = values + (channel * channel_stride);
    Pack<T> pack;
    if constexpr (vectorised) {
      pack = *reinterpret_cast<const Pack<T>*>(from);
    } else {
      for (int i = 0; i < Pack<T>::size; ++i) pack.values[i] = from[pixels.within(i)];
    }
    return pack;
  }
};

template <Declaration declaration, class T, bool vectorised>
__device__ void publish_tile_sums(const LossBatch<T>& batch, const GlobalTile<T, vectorised>& tile,
                                  const TileWorkspace<T>& layout, ByClass<T>* lines) {
  auto& sums = shared_storage<SharedSums<T>, declaration>().sums;
  const int channels = static_cast<int>(batch.channels);
  const auto pivot_at = [&](int channel) { return pivot_of(batch, tile.pixels.sample, channel); };
  for (int first_row = 0; first_row <= channels; first_row += warp_size) {
    if (first_row > 0) __syncthreads();
    sum_classes<T>(tile, pivot_at, tile.pixels, channels, first_row, sums);
    __syncthreads();
    publish_line(lines, layout, tile.index, first_row + lane_id(), channels, sums);
  }
}

template <Declaration declaration, class T>
__device__ ByClass<T> sample_sums(const ByClass<T>* lines, const TileWorkspace<T>& layout, int row,
                                  int channels) {
  auto& sums = shared_storage<SharedSums<T>, declaration>().sums;
  __syncthreads();
  sum_lines(lines, layout, row, channels, sums);
  __syncthreads();
  return team_total<T>(sums);
}

template <class T, Declaration declaration, bool vectorised>
__global__ void __launch_bounds__(team_threads)
    class_sums(LossBatch<T> batch, TwoPassBuffers<T> buffers) {
  const GlobalTile<T, vectorised> tile(batch, buffers.layout.tiles, blockIdx.x);
  publish_tile_sums<declaration>(batch, tile, buffers.layout,
                                 buffers.workspace(tile.pixels.sample));
}

template <class T, Declaration declaration>
__global__ void __launch_bounds__(team_threads)
    class_means(LossBatch<T> batch, TwoPassBuffers<T> buffers) {
  const int channels = static_cast<int>(batch.channels);
  const ByClass<T>* lines = buffers.workspace(blockIdx.x);
  Row<T>* table = buffers.table(blockIdx.x);
  const ByClass<T> weights =
      reciprocals(sample_sums<declaration>(lines, buffers.layout, channels, channels));
  if (threadIdx.x == 0) table[channels].mean = weights;
  for (int row = lane_id(); row - lane_id() < channels; row += warp_size) {
    const ByClass<T> sums = sample_sums<declaration>(lines, buffers.layout, row, channels);
    if (team_warp() == 0 && row < channels) {
      table[row] = {means_of(sums, weights), pivot_of(batch, blockIdx.x, row)};
    }
  }
}

// Takes the tiles in reverse order, to begin with what the previous kernel left in L2.
template <class T, Declaration declaration, bool vectorised>
__global__ void __launch_bounds__(team_threads)
    hinges(LossBatch<T> batch, TwoPassBuffers<T> buffers) {
  GlobalTile<T, vectorised> tile(batch, buffers.layout.tiles, gridDim.x - 1 - blockIdx.x);
  const Row<T>* table = buffers.table(tile.pixels.sample);
  ByClass<T>* workspace = buffers.workspace(tile.pixels.sample);
  publish_loss(batch, table, tile.index, pixel_hinges(batch, tile, table, tile.pixels),
               workspace + buffers.layout.losses());
  if (batch.gradient != nullptr) {
    publish_tile_sums<declaration>(batch, tile, buffers.layout,
                                   workspace + buffers.layout.active_sums());
  }
}

template <class T, Declaration declaration>
__global__ void __launch_bounds__(team_threads)
    sample_totals(LossBatch<T> batch, TwoPassBuffers<T> buffers) {
  const ByClass<T>* workspace = buffers.workspace(blockIdx.x);
  if (team_warp() == 0)
    write_sample_loss(batch, blockIdx.x, workspace + buffers.layout.losses(), buffers.layout.tiles);
  if (batch.gradient == nullptr) return;

  const int channels = static_cast<int>(batch.channels);
  const Row<T>* table = buffers.table(blockIdx.x);
  const ByClass<T>* lines = workspace + buffers.layout.active_sums();
  const bool too_close = centre_hinge(batch, table) > 0;
  const ByClass<T> counts = sample_sums<declaration>(lines, buffers.layout, channels, channels);
  for (int row = lane_id(); row - lane_id() < channels; row += warp_size) {
    const ByClass<T> active = sample_sums<declaration>(lines, buffers.layout, row, channels);
    if (team_warp() == 0 && row < channels) {
      buffers.offsets(blockIdx.x)[row] =
          gradient_offsets(table[row].mean, table[channels].mean, active, counts, too_close);
    }
  }
}

template <class T, bool vectorised>
__global__ void __launch_bounds__(team_threads)
    gradients(LossBatch<T> batch, TwoPassBuffers<T> buffers) {
  GlobalTile<T, vectorised> tile(batch, buffers.layout.tiles, blockIdx.x);
  const Row<T>* table = buffers.table(tile.pixels.sample);
  pixel_hinges(batch, tile, table, tile.pixels);
  write_gradient(batch, tile, table, buffers.offsets(tile.pixels.sample), tile.pixels);
}

template <Declaration declaration, class T>
void two_pass(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream) {
  const TwoPassBuffers<T> buffers(batch.channels, batch.pixels, scratch);
  const auto launch = [&](auto* kernel, std::size_t blocks) {
    kernel<<<blocks_for(blocks), team_threads, dynamic_bytes<SharedSums<T>, declaration>, stream>>>(
        batch, buffers);
    check_launch("two_pass_loss");
  };
  const std::size_t tiles = batch.samples * buffers.layout.tiles;
  const bool packs = can_vectorise(batch);
  launch(packs ? class_sums<T, declaration, true> : class_sums<T, declaration, false>, tiles);
  launch(class_means<T, declaration>, batch.samples);
  launch(packs ? hinges<T, declaration, true> : hinges<T, declaration, false>, tiles);
  launch(sample_totals<T, declaration>, batch.samples);
  if (batch.gradient != nullptr) launch(packs ? gradients<T, true> : gradients<T, false>, tiles);
}

}  // namespace
}  // namespace loss

template <class T>
std::size_t fused_scratch_bytes_a_sample(std::size_t channels, std::size_t pixels) {
  return std::max(loss::TwoPassBuffers<T>(channels, pixels, nullptr).sample_bytes,
                  loss::max_workspace_bytes(channels, pixels, sizeof(T)));
}

template <class T>
void loss_two_pass_static(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream) {
  loss::two_pass<Declaration::static_shared>(batch, scratch, stream);
}

template <class T>
void loss_two_pass_dynamic(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream) {
  loss::two_pass<Declaration::dynamic_shared>(batch, scratch, stream);
}

template std::size_t fused_scratch_bytes_a_sample<float>(std::size_t, std::size_t);
template std::size_t fused_scratch_bytes_a_sample<double>(std::size_t, std::size_t);
template void loss_two_pass_static(const LossBatch<float>&, std::byte*, cudaStream_t);
template void loss_two_pass_static(const LossBatch<double>&, std::byte*, cudaStream_t);
template void loss_two_pass_dynamic(const LossBatch<float>&, std::byte*, cudaStream_t);
template void loss_two_pass_dynamic(const LossBatch<double>&, std::byte*, cudaStream_t);

}  // namespace streamlap::kernels
