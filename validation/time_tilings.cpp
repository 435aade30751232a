// Times every tiling of the on-chip loss for seeded random shapes, and prints a CSV for
// fit_tiling_cost.py.
#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>
#include <vector>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include "kernels/noise.hpp"
#include "kernels/pixel_loss/on_chip/on_chip.hpp"
#include "kernels/pixel_loss/tiling_cost.hpp"
#include "streamlap/cuda.hpp"
#include "validation/tiling_name.hpp"

namespace {

using namespace streamlap;
using namespace streamlap::kernels;
using namespace streamlap::kernels::loss;

// Channels and pixels are log-uniform. Half of the shapes have rows of whole vectors.
Sample random_sample(std::mt19937_64& random, std::size_t max_values) {
  const auto up_to = [&](std::size_t limit) -> std::size_t {
    return std::llround(std::pow(limit, std::uniform_real_distribution()(random)));
  };
  const std::size_t channels = up_to(512);
  const std::size_t multiple = random() % 2 == 0 ? 1 : vector_bytes / sizeof(float);
  const std::size_t pixels = multiple * up_to(max_values / channels / multiple);
  return {channels, pixels, sizeof(float), random() % 2 == 0};
}

template <class T>
DeviceBuffer<T> upload(std::size_t size, auto value_at) {
  std::vector<T> values(size);
  for (std::size_t index = 0; index < size; ++index) values[index] = value_at(index);
  DeviceBuffer<T> buffer(size);
  copy_async(buffer.data(), values.data(), size * sizeof(T), cudaMemcpyHostToDevice, nullptr);
  synchronize_stream(nullptr);
  return buffer;
}

// Device memory for a batch of any shape with up to `values` features.
class Batches {
 public:
  explicit Batches(std::size_t values)
      : values_(values),
        features_(upload<float>(
            2 * values,
            [&](std::size_t index) { return static_cast<float>(noise(0, index % values)); })),
        mask_(upload<std::uint8_t>(values,
                                   [](std::size_t index) { return noise_bits(1, index) % 2; })),
        losses_(values),
        gradient_(values) {}

  // There are two copies of the features, so that a launch need not find the last one's in L2.
  [[nodiscard]] LossBatch<float> of(const Sample& sample, std::size_t copy = 0) const {
    const std::size_t samples = values_ / (sample.channels * sample.pixels);
    return {.samples = samples,
            .channels = sample.channels,
            .pixels = sample.pixels,
            .total_samples = samples,
            .features = features_.data() + (copy * values_),
            .mask = mask_.data(),
            .losses = losses_.data(),
            .gradient = sample.with_gradient ? gradient_.data() : nullptr};
  }

  // Leaves a NaN, so that the next launch cannot pass on this one's result.
  [[nodiscard]] float take_first_loss() const {
    float loss = 0;
    copy_async(&loss, losses_.data(), sizeof(loss), cudaMemcpyDeviceToHost, nullptr);
    fill_async(losses_.data(), 0xFF, sizeof(loss), nullptr);
    synchronize_stream(nullptr);
    return loss;
  }

 private:
  std::size_t values_;
  DeviceBuffer<float> features_;
  DeviceBuffer<std::uint8_t> mask_;
  DeviceBuffer<float> losses_;
  DeviceBuffer<float> gradient_;
};

// The median of three launches. One before them keeps the GPU busy while they are enqueued.
Microseconds time_of(const Tiling& tiling, const Sample& sample, const Batches& batches,
                     std::byte* scratch) {
  const std::array<TimedEvent, 4> ends;
  for (std::size_t launch = 0; launch < ends.size(); ++launch) {
    launch_on_chip(tiling, batches.of(sample, launch % 2), scratch, nullptr);
    ends.at(launch).record(nullptr);
  }
  std::array times{elapsed(ends[0], ends[1]), elapsed(ends[1], ends[2]), elapsed(ends[2], ends[3])};
  std::ranges::sort(times);
  return times[1];
}

// Each tiling's first loss is checked against that of the two passes.
void time_all_tilings(const Sample& sample, const Chip& chip, const Batches& batches) {
  LossBatch<float> batch = batches.of(sample);
  const std::size_t samples = batch.samples;
  const DeviceBuffer<std::byte> scratch(
      std::max(fused_scratch_bytes_a_sample<float>(sample.channels, sample.pixels),
               samples * max_workspace_bytes(sample.channels, sample.pixels, sizeof(float))));
  batch.samples = 1;
  loss_two_pass_static(batch, scratch.data(), nullptr);
  const float expected = batches.take_first_loss();

  std::string rows;
  for (const Tiling& tiling : all_tilings(sample, chip)) {
    const Microseconds time = time_of(tiling, sample, batches, scratch.data());
    const std::string row = fmt::format(
        "{},{},{},{},{:d},{},{},{:.2f}", chip.multiprocessors, chip.shared_bytes, sample.channels,
        sample.pixels, sample.with_gradient, samples, tiling_name(tiling), time.count());
    const float loss = batches.take_first_loss();
    const bool agrees = std::abs(loss - expected) <= 1e-3 * (1 + expected);
    if (!agrees)
      throw std::runtime_error(fmt::format("{}: the loss is {}, not {}", row, loss, expected));
    rows += row + '\n';
  }
  std::cout << rows << std::flush;
}

void record(std::chrono::duration<double> time_limit, std::uint64_t seed) {
  const Chip chip = current_chip();
  if (!chip.cooperative_launch) throw std::runtime_error("this GPU has no cooperative launches");
  const std::size_t values = chip.multiprocessors * usual_bytes_per_multiprocessor / sizeof(float);
  const Batches batches(values);
  std::mt19937_64 random(seed);
  std::cout << "multiprocessors,shared_bytes,channels,pixels,gradient,samples,tiling,time_us\n";
  const auto deadline = std::chrono::steady_clock::now() + time_limit;
  while (std::chrono::steady_clock::now() < deadline)
    time_all_tilings(random_sample(random, values / 3), chip, batches);
  if (!std::cout) throw std::runtime_error("could not write to standard output");
}

}  // namespace

int main(int argc, char** argv) try {
  CLI::App app("Times the on-chip loss's tilings of random shapes, and prints a CSV.");
  double seconds = 60;
  std::uint64_t seed = 0;
  app.add_option("--seconds", seconds, "Start no further shape after this long")
      ->check(CLI::Range(0.1, 86400.0))
      ->capture_default_str();
  app.add_option("--seed", seed, "Chooses the shapes")->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  record(std::chrono::duration<double>(seconds), seed);
  return 0;
} catch (const std::exception& error) {
  std::cerr << "time-tilings: " << error.what() << '\n';
  return 1;
}
