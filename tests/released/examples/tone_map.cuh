#pragma once

#include <streamlap/execute/workload.hpp>

static __global__ void tone_map(const float* light, float* shade, std::size_t count) {
  const std::size_t i = (blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x;
  if (i < count) shade[i] = light[i] / (1 + light[i]);
}

inline streamlap::Shape tone_map_shape(std::size_t pixels) {
  using streamlap::Role;
  return {pixels, {{"light", Role::in, sizeof(float)}, {"shade", Role::out, sizeof(float)}}};
}

inline void launch_tone_map(const streamlap::Chunk& chunk, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>((chunk.count + 255) / 256);
  tone_map<<<blocks, 256, 0, stream>>>(chunk.array<float>(0), chunk.array<float>(1), chunk.count);
}
