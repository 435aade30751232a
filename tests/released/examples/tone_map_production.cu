#include <iostream>

#include <streamlap/tune/tune.hpp>

#include "tone_map.cuh"

constexpr std::size_t pixels = 1 << 24;

struct ToneMap : streamlap::Workload {
  streamlap::Shape shape() const override { return tone_map_shape(pixels); }
  void launch(const streamlap::Chunk& chunk, cudaStream_t stream) const override {
    launch_tone_map(chunk, stream);
  }
};

int main() try {
  const streamlap::PinnedBuffer<float> light(pixels);  // a std::vector works too
  const streamlap::PinnedBuffer<float> shade(pixels);
  std::ranges::fill(light, 3.0F);

  ToneMap workload;
  streamlap::Executor executor(workload, streamlap::tune(workload, {light, shade}));
  executor.run({light, shade});  // as often as you like
  std::cout << describe(executor.plan().spec) << ": 3 became " << *shade.begin() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
