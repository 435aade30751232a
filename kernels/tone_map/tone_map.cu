#include "kernels/launch.cuh"
#include "kernels/tone_map/tone_map.hpp"

namespace streamlap::kernels {
namespace {

constexpr std::size_t tone_map_threads = 256;

// As a user would write it: the `frames` family compares the loops round it.
__global__ void tone_map_kernel(const float* light, float* shade, std::size_t pixels, float gain) {
  for (std::size_t pixel = grid_thread_rank(); pixel < pixels; pixel += grid_threads())
    shade[pixel] = shade_of(light[pixel], gain);
}

}  // namespace

void tone_map(const float* light, float* shade, std::size_t pixels, float gain,
              cudaStream_t stream) {
  tone_map_kernel<<<blocks_for(cuda::ceil_div(pixels, tone_map_threads)), tone_map_threads, 0,
                    stream>>>(light, shade, pixels, gain);
  check_launch("tone_map");
}

}  // namespace streamlap::kernels
