#include "bench/workloads/pixel_loss.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/pixel_loss/pixel_loss.hpp"
#include "kernels/pixel_loss/reference.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"
#include "streamlap/pipeline.hpp"

namespace streamlap::bench {
namespace {

enum ArrayIndex : std::uint8_t { features, mask, losses, gradient };

// Of the largest magnitude in the reference.
template <class T>
constexpr double tolerance = std::is_same_v<T, float> ? 1e-5 : 1e-10;

double mean_of(const auto& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

void for_each_sample(std::size_t samples, auto&& work) {
  in_parallel(
      samples,
      [&](std::size_t begin, std::size_t end) {
        for (std::size_t sample = begin; sample < end; ++sample) work(sample);
      },
      1);
}

bool waits_on_host(LossVariant variant) {
  return variant == LossVariant::stepwise || variant == LossVariant::thrust;
}

template <class T>
kernels::LossBatch<T> batch_of(const kernels::LossInputs& inputs, std::size_t samples) {
  return {.samples = samples,
          .channels = inputs.channels,
          .pixels = inputs.pixels(),
          .total_samples = inputs.samples};
}

}  // namespace

template <class T>
struct PixelLoss<T>::Launcher {
  void operator()(Launch at, Span<const T> feature_values, Span<const std::uint8_t> mask_values,
                  Span<T> loss_values, Span<T> gradient_values = {}) {
    using namespace kernels;
    constexpr std::array launchers{loss_stepwise<T>, loss_thrust<T>, loss_two_pass_static<T>,
                                   loss_two_pass_dynamic<T>};
    LossBatch<T> batch = batch_of<T>(inputs, at.count);
    batch.features = feature_values.data();
    batch.mask = mask_values.data();
    batch.losses = loss_values.data();
    batch.gradient = gradient_values.data();
    if (variant >= LossVariant::fused) {
      last_path = loss_fused_within(chip ? *chip : current_chip(), batch, at.scratch, at.stream);
    } else {
      launchers.at(static_cast<std::size_t>(variant))(batch, at.scratch, at.stream);
    }
  }

  [[nodiscard]] PipelineOptions options() const {
    PipelineOptions options{.mappable = !waits_on_host(variant),
                            .replayable = !waits_on_host(variant)};
    if (variant == LossVariant::stepwise) {
      options.scratch_per_chunk = kernels::stepwise_scratch_bytes(inputs.channels, inputs.pixels());
    } else if (variant == LossVariant::thrust) {
      options.scratch_per_chunk = kernels::thrust_scratch_bytes_a_batch;
      options.scratch_per_item =
          kernels::thrust_scratch_bytes_a_sample(inputs.channels, inputs.pixels());
    } else {
      options.scratch_per_item =
          kernels::fused_scratch_bytes_a_sample<T>(inputs.channels, inputs.pixels());
    }
    return options;
  }

  FunctionWorkload define(const auto&... more_outputs) {
    return Pipeline(inputs.samples, In<T>("features", inputs.sample_elements()),
                    In<std::uint8_t>("mask", inputs.pixels()), Out<T>("losses"), more_outputs...,
                    options(), std::ref(*this))
        .workload(inputs.samples);
  }

  LossVariant variant;
  kernels::LossInputs inputs;
  std::optional<kernels::Chip> chip;
  std::optional<kernels::LossPath> last_path;
};

template <class T>
PixelLoss<T>::PixelLoss(LossVariant variant, const kernels::LossInputs& inputs,
                        std::optional<kernels::Chip> chip)
    : PixelLoss(std::make_shared<Launcher>(Launcher{variant, inputs, chip})) {}

template <class T>
PixelLoss<T>::PixelLoss(const std::shared_ptr<Launcher>& launcher)
    : DefinedWorkload(launcher->variant == LossVariant::fused_backward
                          ? launcher->define(Out<T>("gradient", launcher->inputs.sample_elements()))
                          : launcher->define()),
      variant_(launcher->variant),
      inputs_(launcher->inputs),
      launcher_(launcher) {}

template <class T>
Shape PixelLoss<T>::shape() const {
  Shape shape = DefinedWorkload::shape();
  shape.waits_on_host = waits_on_host(variant_);
  return shape;
}

// The others give the same bits for any chunks.
template <class T>
std::optional<Tolerance> PixelLoss<T>::tuning_tolerance() const {
  if (!waits_on_host(variant_)) return std::nullopt;
  return Tolerance{.relative = 10 * tolerance<T>};
}

template <class T>
std::string PixelLoss<T>::row_label() const {
  return std::string(launcher_->last_path ? kernels::name_of(*launcher_->last_path) : "");
}

template <class T>
void PixelLoss<T>::finish(const HostArrays& results) {
  mean_loss_ = mean_of(results[losses].as<T>());
}

template <class T>
void PixelLoss<T>::fill(const HostArrays& inputs) const {
  for_each_sample(inputs_.samples, [&](std::size_t sample) {
    kernels::generate_sample(inputs_, sample, inputs[features].as<T>().data(),
                             inputs[mask].as<std::uint8_t>().data());
  });
}

template <class T>
void PixelLoss<T>::compute_reference(const HostArrays& inputs) const {
  kernels::LossBatch<T> batch = batch_of<T>(inputs_, inputs_.samples);
  batch.features = inputs[features].as<T>().data();
  batch.mask = inputs[mask].as<std::uint8_t>().data();
  if (backward()) {
    require_host_memory(inputs[features].bytes());
    expected_gradient_ =
        std::make_unique_for_overwrite<T[]>(batch.samples * inputs_.sample_elements());
  }
  expected_losses_.resize(batch.samples);
  std::vector<double> largest(batch.samples);
  for_each_sample(batch.samples, [&](std::size_t sample) {
    const kernels::LossReference reference(batch, sample);
    expected_losses_[sample] = reference.loss();
    std::vector<double> row(batch.pixels);
    for (std::size_t channel = 0; backward() && channel < batch.channels; ++channel) {
      reference.gradient(channel, row);
      std::size_t next = ((sample * batch.channels) + channel) * batch.pixels;
      for (const double value : row) {
        expected_gradient_[next++] = static_cast<T>(value);
        largest[sample] = std::max(largest[sample], std::abs(value));
      }
    }
  });
  largest_gradient_ = std::ranges::max(largest);
}

template <class T>
void PixelLoss<T>::verify(const HostArrays& inputs, const HostArrays& results) const {
  if (expected_losses_.empty()) compute_reference(inputs);
  const double loss_tolerance = tolerance<T> * std::ranges::max(expected_losses_);
  expect_values(
      "losses", results[losses].as<const T>(),
      [&](std::size_t sample) { return expected_losses_[sample]; }, loss_tolerance);
  expect_values(
      "mean loss", std::span(&mean_loss_, 1),
      [&](std::size_t) { return mean_of(expected_losses_); }, loss_tolerance);
  if (!backward()) return;
  expect_values(
      "gradient", results[gradient].as<const T>(),
      [&](std::size_t index) { return expected_gradient_[index]; },
      tolerance<T> * largest_gradient_);
}

template class PixelLoss<float>;
template class PixelLoss<double>;

}  // namespace streamlap::bench
