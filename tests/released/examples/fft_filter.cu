// A low-pass filter on a batch of signals, with cuFFT plans for each stream.
#include <cmath>
#include <iostream>
#include <map>
#include <numbers>

#include <cufft.h>
#include <streamlap/streamlap.hpp>

using namespace streamlap;

namespace {

constexpr int length = 1024;

void check_fft(cufftResult result) {
  if (result != CUFFT_SUCCESS) throw std::runtime_error("cuFFT error " + std::to_string(result));
}

// A plan is for one batch size and cannot serve two streams at once. Chunks come in few sizes.
class Transforms {
 public:
  explicit Transforms(cudaStream_t stream) : stream_(stream) {}
  Transforms(const Transforms&) = delete;
  Transforms& operator=(const Transforms&) = delete;
  ~Transforms() {
    for (const auto& [batch, plan] : plans_) cufftDestroy(plan);
  }

  void apply(Span<float2> signals, int direction) {
    const auto batch = static_cast<int>(signals.size() / length);
    if (!plans_.contains(batch)) {
      cufftHandle plan = 0;
      check_fft(cufftPlan1d(&plan, length, CUFFT_C2C, batch));
      check_fft(cufftSetStream(plans_[batch] = plan, stream_));
    }
    check_fft(cufftExecC2C(plans_[batch], signals.data(), signals.data(), direction));
  }

 private:
  cudaStream_t stream_;
  std::map<int, cufftHandle> plans_;
};

__global__ void keep_below(Span<float2> spectra, int cutoff) {
  const int bin = static_cast<int>(threadIdx.x);
  const float weight = min(bin, length - bin) < cutoff ? 1.0F / length : 0;
  float2& value = spectra[(blockIdx.x * std::size_t{length}) + bin];
  value = {weight * value.x, weight * value.y};
}

float wave(std::size_t sample, int cycles) {
  return std::sin(2 * std::numbers::pi_v<float> * static_cast<float>(cycles * sample % length) /
                  length);
}

}  // namespace

int main() try {
  constexpr std::size_t batch = 4096;
  // cuFFT may round differently for another batch size. It would also cross the link several
  // times if it worked on mapped memory.
  const PipelineOptions options{.tolerance = Tolerance{.absolute = 1e-4}, .mappable = false};
  Pipeline low_pass(batch, InOut<float2>("signals", length), options,
                    PerStream([](StreamInfo info) { return Transforms(info.stream); }),
                    [](Launch at, Span<float2> signals, Transforms& transforms, int cutoff) {
                      transforms.apply(signals, CUFFT_FORWARD);
                      keep_below<<<at.count, length, 0, at.stream>>>(signals, cutoff);
                      transforms.apply(signals, CUFFT_INVERSE);
                    });

  const auto slow = [](std::size_t i) { return wave(i, static_cast<int>(i / length % 40)); };
  std::vector<float2> signals(batch * length);
  for (std::size_t i = 0; i < signals.size(); ++i) signals[i] = {slow(i) + wave(i, 300), 0};
  low_pass.run(signals, 50);

  std::size_t wrong = 0;
  for (std::size_t i = 0; i < signals.size(); ++i)
    wrong += std::abs(signals[i].x - slow(i)) < 1e-4 ? 0 : 1;
  std::cout << describe(low_pass.report().chosen) << ": " << wrong << " wrong values\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
