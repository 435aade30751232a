#pragma once

#include "kernels/fast_divisor.hpp"
#include "kernels/pixel_loss/arithmetic.cuh"
#include "kernels/pixel_loss/copy_plan.hpp"

// The on-chip kernel's parameter, and the coordinates of a block and of a tile.
namespace streamlap::kernels::loss {

enum Pass : std::uint8_t { means_pass, loss_pass, gradient_pass };

// A table in shared memory, each of whose columns is summed by several neighbouring threads.
struct ReductionTable {
  unsigned offset;
  unsigned columns;
  int lines;
  unsigned column_bytes;
  unsigned line_bytes;
  int threads_per_column;  // a power of two
  int log_threads_per_column;
  unsigned step_bytes;  // from a thread's line to its next
  int warps;
};

template <class T>
struct Params {
  LossBatch<T> batch;
  Tiling tiling;
  int samples;
  int channels;
  int pixels;
  int last_pass;
  int block_groups;       // each works on one sample at a time
  int pixels_per_thread;  // at most
  // From a consumer thread's first pixel to each of its others. In constant memory they are free
  // operands; multiplying them into bytes makes a block that looks ahead 3% slower.
  unsigned pixel_offsets[max_pixels_per_thread];
  unsigned pixel_byte_offsets[max_pixels_per_thread];
  int pitch_bytes;
  CopyPlan copy;
  FastDivisor blocks_per_sample;
  FastDivisor tile_pixels;
  FastDivisor band_threads;
  FastDivisor bands;
  FastDivisor rows_per_block;
  // The shared-memory offsets of successive all-reduces' totals. With the gradient, a sample has
  // two all-reduces.
  int totals[workspace_buffers];
  int entries;                 // per sample, in a table of sums
  ReductionTable sums;         // a line per lane group
  ReductionTable reader_sums;  // a line per reader of the workspace
  ReductionTable losses;       // a line per consumer thread
  const T* features_end;
  const std::uint8_t* mask_end;
  ByClass<T>* workspaces;
  int workspace_entries;  // per sample
  T alpha;
  T beta;
  T gradient_scale;

  // From a block's sample to its next.
  __device__ int stride() const { return block_groups * tiling.tile.samples; }
};

// Values that a block computes once. The compiler would otherwise read a slow special register for
// the address of shared memory at every use.
template <class T>
struct BlockContext {
  const Params<T>& params;  // NOLINT(*-ref-data-members): the kernel's parameter
  unsigned memory = __shfl_sync(full_mask, shared_address(dynamic_shared()), 0);
  int warp = warp_id();
  // The group of blocks that share a sample, and this one's rank in it.
  int group = params.blocks_per_sample.divmod(static_cast<int>(blockIdx.x)).quotient;
  int rank = params.blocks_per_sample.divmod(static_cast<int>(blockIdx.x)).remainder;

  template <class Entry>
  __device__ Entry* shared(int offset) const {
    return shared_pointer<Entry>(memory + offset);
  }
};

// Where a tile lies in the batch. The last tiles of a sample may have no pixels.
struct Tile {
  std::size_t first;  // index in the features
  std::size_t first_in_mask;
  int samples;
  int pixels;

  // Successive passes run in opposite directions. Each begins with the tile that is in registers,
  // and goes on to those that are likeliest to be in L2.
  template <class T>
  __device__ Tile(const BlockContext<T>& block, int sample, int pass, int step) {
    const Params<T>& params = block.params;
    const TileShape& shape = params.tiling.tile;
    const int nth = pass == loss_pass ? params.tiling.tiles_per_block - 1 - step : step;
    // A group's tiles are interleaved, so that its blocks read neighbouring bytes together.
    const int pixel =
        min(((nth * params.tiling.blocks_per_sample) + block.rank) * shape.pixels, params.pixels);
    const std::size_t before =
        std::size_t{static_cast<unsigned>(sample)} * static_cast<unsigned>(params.pixels);
    first = (before * static_cast<unsigned>(params.channels)) + static_cast<unsigned>(pixel);
    first_in_mask = before + static_cast<unsigned>(pixel);
    samples = min(shape.samples, params.samples - sample);
    pixels = min(shape.pixels, params.pixels - pixel);
  }
};

}  // namespace streamlap::kernels::loss
