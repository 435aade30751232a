#include <streamlap/harness/suite.hpp>

#include "tone_map.cuh"

using streamlap::HostArrays;

struct ToneMapBench : streamlap::VerifiedWorkload {
  std::size_t pixels;
  explicit ToneMapBench(std::size_t size) : pixels(size) {}

  streamlap::Shape shape() const override { return tone_map_shape(pixels); }
  void launch(const streamlap::Chunk& chunk, cudaStream_t stream) const override {
    launch_tone_map(chunk, stream);
  }
  void fill(const HostArrays& inputs) const override {
    for (std::size_t i = 0; float& light : inputs[0].as<float>()) light = (++i % 10007) / 1e3F;
  }
  void verify(const HostArrays& inputs, const HostArrays& results) const override {
    const auto light = inputs[0].as<float>();
    const auto shade = [&](std::size_t i) { return light[i] / (1 + light[i]); };
    streamlap::expect_values("shade", results[1].as<float>(), shade, 1e-6);
  }
};

int main(int argc, char** argv) {
  return streamlap::run_benchmarks(argc, argv, [](streamlap::Suite& suite) {
    suite.add_workload<ToneMapBench>("tone_map", {1 << 18, 1 << 24});
  });
}
