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
constexpr std::size_t least_samples = 4;
constexpr std::size_t full_size = 64 * mebi;
constexpr std::size_t stepwise_size = 4 * mebi;

// The nearest shape that is no larger: full samples where there is room for a few, else smaller
// ones.
kernels::LossInputs inputs_of_size(std::size_t size) {
  const auto fitting =
      static_cast<std::size_t>(std::sqrt(static_cast<double>(size) / (least_samples * channels)));
  const std::size_t side = std::clamp<std::size_t>(fitting, 1, full_side);
  return {std::max<std::size_t>(1, size / (channels * side * side)), channels, side, side};
}

template <class T>
ProblemSpec problem(LossVariant variant, std::size_t size) {
  const kernels::LossInputs inputs = inputs_of_size(size);
  return {.workload = "pixel_loss",
          .variant = loss_variant_names.at(static_cast<std::size_t>(variant)),
          .dtype = std::is_same_v<T, float> ? "float" : "double",
          .size = inputs.samples * inputs.sample_elements(),
          .axes = {fmt::format("shape:{}x{}x{}x{}", inputs.samples, inputs.channels, inputs.height,
                               inputs.width)},
          .make = [variant, inputs] { return std::make_unique<PixelLoss<T>>(variant, inputs); }};
}

template <class T>
void add_cases(Suite& suite, bool with_pipelines) {
  if (with_pipelines) {
    for (const std::size_t size : suite.sizes_or({stepwise_size})) {
      suite.add_pipelines(problem<T>(LossVariant::stepwise, size), Coverage::brief);
    }
    for (const std::size_t size : suite.sizes_or({full_size})) {
      suite.add_pipelines(problem<T>(LossVariant::fused, size), Coverage::every_schedule);
      suite.add_pipelines(problem<T>(LossVariant::fused_backward, size), Coverage::brief_and_auto);
    }
  }
  for (const std::size_t size : suite.sizes_or({full_size})) {
    for (std::size_t variant = 0; variant < loss_variant_names.size(); ++variant) {
      suite.add_kernel(problem<T>(static_cast<LossVariant>(variant), size));
    }
  }
}

}  // namespace

void add_pixel_loss(Suite& suite) {
  add_cases<float>(suite, true);
  add_cases<double>(suite, suite.options().full_sweep);
}

}  // namespace streamlap::bench
