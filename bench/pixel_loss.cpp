#include "bench/workloads/pixel_loss.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "streamlap/units.hpp"

namespace streamlap::bench {
namespace {

constexpr std::size_t channels = 16;
constexpr std::size_t full_side = 256;
constexpr std::size_t min_samples = 4;
constexpr std::size_t full_size = 64 * mebi;
constexpr std::size_t stepwise_size = 4 * mebi;
// Beside the full size: few channels, an odd count of pixels, a sample that fills half the chip,
// many channels, and a sample that does not fit.
constexpr std::array<kernels::LossInputs, 5> other_shapes{{{256, 3, 256, 256},
                                                           {16, 21, 321, 321},
                                                           {16, 64, 256, 256},
                                                           {64, 256, 64, 64},
                                                           {8, 19, 512, 1024}}};

// The nearest shape that is no larger: full samples where there is room for a few, else smaller
// ones.
kernels::LossInputs inputs_of_size(std::size_t size) {
  const auto fitting =
      static_cast<std::size_t>(std::sqrt(static_cast<double>(size) / (min_samples * channels)));
  const std::size_t side = std::clamp<std::size_t>(fitting, 1, full_side);
  return {std::max<std::size_t>(1, size / (channels * side * side)), channels, side, side};
}

template <class T>
ProblemSpec problem(LossVariant variant, const kernels::LossInputs& inputs) {
  return {.workload = "pixel_loss",
          .variant = loss_variant_names.at(static_cast<std::size_t>(variant)),
          .dtype = std::is_same_v<T, float> ? "float" : "double",
          .size = inputs.samples * inputs.sample_elements(),
          .axes = {fmt::format("shape:{}x{}x{}x{}", inputs.samples, inputs.channels, inputs.height,
                               inputs.width)},
          .make = [variant, inputs] { return std::make_unique<PixelLoss<T>>(variant, inputs); }};
}

// Those that `--sizes` and `--shape` name, each once.
std::vector<kernels::LossInputs> chosen_inputs(const Options& options) {
  std::vector<kernels::LossInputs> chosen;
  const auto add = [&](const kernels::LossInputs& inputs) {
    if (std::ranges::find(chosen, inputs) == chosen.end()) chosen.push_back(inputs);
  };
  for (const std::size_t size : options.sizes) add(inputs_of_size(size));
  for (const auto& shape : options.shapes_of_rank(4)) add({shape[0], shape[1], shape[2], shape[3]});
  return chosen;
}

template <class T>
void add_cases(Suite& suite, bool in_full) {
  const auto chosen = chosen_inputs(suite.options());
  const auto chosen_or = [&](std::size_t size) {
    return chosen.empty() ? std::vector{inputs_of_size(size)} : chosen;
  };
  if (in_full) {
    for (const auto& inputs : chosen_or(stepwise_size)) {
      suite.add_pipelines(problem<T>(LossVariant::stepwise, inputs), Coverage::brief);
    }
    for (const auto& inputs : chosen_or(full_size)) {
      suite.add_pipelines(problem<T>(LossVariant::fused, inputs), Coverage::every_schedule);
      suite.add_pipelines(problem<T>(LossVariant::fused_backward, inputs),
                          Coverage::brief_and_auto);
    }
  }
  for (const auto& inputs : chosen_or(full_size)) {
    for (std::size_t variant = 0; variant < loss_variant_names.size(); ++variant) {
      suite.add_kernel(problem<T>(static_cast<LossVariant>(variant), inputs));
    }
  }
  if (!in_full || !chosen.empty()) return;
  for (const auto& inputs : other_shapes) {
    suite.add_kernel(problem<T>(LossVariant::fused, inputs));
    suite.add_kernel(problem<T>(LossVariant::fused_backward, inputs));
  }
}

}  // namespace

void add_pixel_loss(Suite& suite) {
  add_cases<float>(suite, true);
  add_cases<double>(suite, suite.options().full_sweep);
}

}  // namespace streamlap::bench
