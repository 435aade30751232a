#include "kernels/box_filter/box_filter.hpp"
#include "kernels/box_filter/tiles.cuh"
#include "streamlap/errors.hpp"

// The obvious kernels: a thread adds up its pixel's whole window.
namespace streamlap::kernels {
namespace box {
namespace {

constexpr int side = 32;
using Squares = TileGrid<side, side>;
constexpr dim3 block(side, side);

__host__ __device__ constexpr int tile_side(int radius) { return side + (2 * radius); }

struct DefaultTile {
  std::uint8_t pixels[tile_side(default_box_radius) * tile_side(default_box_radius)];
};

// `pixel_at` takes a position inside the window.
__device__ __forceinline__ void write_mean(const BoxBand& band, const Squares& grid, int radius,
                                           auto pixel_at) {
  const std::int64_t x = grid.left + threadIdx.x;
  const std::int64_t y = grid.top + threadIdx.y;
  if (x >= band.width || y >= band.rows) return;
  const int window = (2 * radius) + 1;
  std::uint32_t sum = 0;
  for (int down = 0; down < window; ++down) {
    for (int right = 0; right < window; ++right) sum += pixel_at(right, down);
  }
  band.output[(y * band.width) + x] = sum / static_cast<std::uint32_t>(window * window);
}

__device__ __forceinline__ void filter_tile(const BoxBand& band, int radius, std::uint8_t* tile) {
  const Squares grid(band);
  const int pitch = tile_side(radius);
  for (int y = threadIdx.y; y < pitch; y += side) {
    for (int x = threadIdx.x; x < pitch; x += side) {
      tile[(y * pitch) + x] = clamped_pixel(band, grid.left + x - radius, grid.top + y - radius);
    }
  }
  __syncthreads();
  const std::uint8_t* corner = tile + (threadIdx.y * pitch) + threadIdx.x;
  write_mean(band, grid, radius,
             [&](int right, int down) { return corner[(down * pitch) + right]; });
}

__global__ void __launch_bounds__(side* side) box_from_global(BoxBand band) {
  const Squares grid(band);
  const std::int64_t left = grid.left + threadIdx.x - band.radius;
  const std::int64_t top = grid.top + threadIdx.y - band.radius;
  write_mean(band, grid, band.radius,
             [&](int right, int down) { return clamped_pixel(band, left + right, top + down); });
}

template <Declaration declaration>
__global__ void __launch_bounds__(side* side) box_constant_tile(BoxBand band) {
  filter_tile(band, default_box_radius, shared_storage<DefaultTile, declaration>().pixels);
}

__global__ void __launch_bounds__(side* side) box_runtime_tile(BoxBand band) {
  filter_tile(band, band.radius, reinterpret_cast<std::uint8_t*>(dynamic_shared()));
}

template <Declaration declaration>
void launch_constant_tile(const BoxBand& band, cudaStream_t stream) {
  require_radius(band, default_box_radius, default_box_radius);
  box_constant_tile<declaration>
      <<<Squares::blocks(band), block, dynamic_bytes<DefaultTile, declaration>, stream>>>(band);
  check_launch("box_constant_tile");
}

}  // namespace
}  // namespace box

void box_global(const BoxBand& band, cudaStream_t stream) {
  box::require_radius(band, 0, largest_box_radius);
  box::box_from_global<<<box::Squares::blocks(band), box::block, 0, stream>>>(band);
  check_launch("box_from_global");
}

void box_dynamic_runtime(const BoxBand& band, cudaStream_t stream) {
  box::require_radius(band, 0, largest_box_radius);
  const int bytes = box::tile_side(band.radius) * box::tile_side(band.radius);
  const int limit = device_attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
  if (bytes > limit) {
    throw Unsupported("radius " + std::to_string(band.radius) + " needs a tile of " +
                      std::to_string(bytes) + " bytes, and this card gives a block " +
                      std::to_string(limit) + " bytes of shared memory");
  }
  opt_in_to_max_shared_memory(box::box_runtime_tile);
  box::box_runtime_tile<<<box::Squares::blocks(band), box::block, bytes, stream>>>(band);
  check_launch("box_runtime_tile");
}

void box_static(const BoxBand& band, cudaStream_t stream) {
  box::launch_constant_tile<Declaration::static_shared>(band, stream);
}

void box_dynamic(const BoxBand& band, cudaStream_t stream) {
  box::launch_constant_tile<Declaration::dynamic_shared>(band, stream);
}

}  // namespace streamlap::kernels
