#include <iostream>
#include <numeric>

#include <streamlap/streamlap.hpp>

using namespace streamlap;

static __global__ void tone_map(Span<const float> light, Span<float> shade, float gain) {
  const std::size_t i = (blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x;
  if (i < light.size()) shade[i] = gain * light[i] / (1 + (gain * light[i]));
}

int main() {
  std::vector<float> light(1920UL * 1080), shade(light.size());
  std::iota(light.begin(), light.end(), 1.5F);
  Pipeline pipeline(light.size(), In<float>("light"), Out<float>("shade"),
                    [](Launch at, Span<const float> in, Span<float> out, float gain) {
                      tone_map<<<(at.count + 255) / 256, 256, 0, at.stream>>>(in, out, gain);
                    });
  pipeline.run(light, shade, 2.0F);
  std::cout << describe(pipeline.report().chosen) << ": 1.5 became " << shade.front() << '\n';
}
