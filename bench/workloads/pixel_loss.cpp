#include "bench/workloads/pixel_loss.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/pixel_loss/pixel_loss.hpp"
#include "kernels/pixel_loss/reference.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"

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

}  // namespace

template <class T>
Shape PixelLoss<T>::shape() const {
  const std::size_t sample_bytes = inputs_.sample_elements() * sizeof(T);
  Shape shape{.items = inputs_.samples,
              .arrays = {{"features", Role::in, sample_bytes},
                         {"mask", Role::in, inputs_.pixels()},
                         {"losses", Role::out, sizeof(T)}}};
  if (backward()) shape.arrays.push_back({"gradient", Role::out, sample_bytes});
  shape.waits_on_host = variant_ == LossVariant::stepwise || variant_ == LossVariant::thrust;
  shape.mappable = shape.replayable = !shape.waits_on_host;
  shape.concurrent_launches = true;
  shape.arrays[losses].number = std::is_same_v<T, float> ? Number::float32 : Number::float64;
  if (variant_ == LossVariant::stepwise) {
    shape.scratch_per_chunk = kernels::stepwise_scratch_bytes(inputs_.channels, inputs_.pixels());
  } else if (variant_ != LossVariant::thrust) {
    shape.scratch_per_item =
        kernels::fused_scratch_bytes_a_sample<T>(inputs_.channels, inputs_.pixels());
  }
  return shape;
}

// The others give the same bits for any chunks.
template <class T>
std::optional<Tolerance> PixelLoss<T>::tuning_tolerance() const {
  if (variant_ != LossVariant::stepwise && variant_ != LossVariant::thrust) return std::nullopt;
  return Tolerance{.relative = 10 * tolerance<T>};
}

template <class T>
kernels::LossBatch<T> PixelLoss<T>::batch_of(std::size_t samples) const {
  return {.samples = samples,
          .channels = inputs_.channels,
          .pixels = inputs_.pixels(),
          .total_samples = inputs_.samples};
}

template <class T>
void PixelLoss<T>::launch(const Chunk& chunk, cudaStream_t stream) const {
  using namespace kernels;
  constexpr std::array launchers{loss_stepwise<T>, loss_thrust<T>, loss_two_pass_static<T>,
                                 loss_two_pass_dynamic<T>};
  LossBatch<T> batch = batch_of(chunk.count);
  batch.features = chunk.array<T>(features);
  batch.mask = chunk.array<std::uint8_t>(mask);
  batch.losses = chunk.array<T>(losses);
  batch.gradient = backward() ? chunk.array<T>(gradient) : nullptr;
  if (chooses_path()) {
    last_path_ = loss_fused_within(chip_ ? *chip_ : current_chip(), batch, chunk.scratch, stream);
  } else {
    launchers.at(static_cast<std::size_t>(variant_))(batch, chunk.scratch, stream);
  }
}

template <class T>
std::string PixelLoss<T>::row_label() const {
  return std::string(chooses_path() ? kernels::name_of(last_path_) : "");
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
  kernels::LossBatch<T> batch = batch_of(inputs_.samples);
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
