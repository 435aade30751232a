#include <streamlap/benchmark.hpp>

using namespace streamlap;

static __global__ void tone_map(Span<const float> light, Span<float> shade, float gain) {
  const std::size_t i = (blockIdx.x * std::size_t{blockDim.x}) + threadIdx.x;
  if (i < light.size()) shade[i] = gain * light[i] / (1 + (gain * light[i]));
}

static FunctionWorkload with_gain_2(std::size_t pixels) {
  const Pipeline pipeline(pixels, In<float>("light"), Out<float>("shade"),
                          [](Launch at, Span<const float> light, Span<float> shade, float gain) {
                            tone_map<<<(at.count + 255) / 256, 256, 0, at.stream>>>(light, shade,
                                                                                    gain);
                          });
  return pipeline.workload(pixels, 2.0F);
}

static void fill(const HostArrays& inputs) {
  for (std::size_t i = 0; float& light : inputs[0].as<float>())
    light = static_cast<float>(++i % 10007) / 1e3F;
}

static void verify(const HostArrays& inputs, const HostArrays& results) {
  const auto light = inputs[0].as<float>();
  const auto shade = [&](std::size_t i) { return 2 * light[i] / (1 + (2 * light[i])); };
  expect_values("shade", results[1].as<float>(), shade, 1e-6);
}

int main(int argc, char** argv) {
  return run_benchmarks(argc, argv, [](Suite& suite) {
    suite.add_workload("tone_map", {1 << 18, 1 << 24}, with_gain_2, {fill, verify});
  });
}
