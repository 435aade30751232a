#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "kernels/pixel_loss/batch.hpp"

namespace streamlap::kernels {

// One sample's loss and gradient, straight from the formula, in double.
template <class T>
class LossReference {
 public:
  LossReference(const LossBatch<T>& batch, std::size_t sample)
      : batch_(batch),
        features_(batch.features + (sample * batch.channels * batch.pixels)),
        mask_(batch.mask + (sample * batch.pixels)),
        means_(batch.channels),
        distances_(batch.pixels) {
    for (std::size_t pixel = 0; pixel < batch.pixels; ++pixel) sizes_[class_of(pixel)] += 1;
    for (std::size_t channel = 0; channel < batch.channels; ++channel) {
      // While the means are still zero, a residual is the feature itself.
      means_[channel] = class_means([&](std::size_t pixel) { return residual(channel, pixel); });
      gap_ += separation(channel) * separation(channel);
      for (std::size_t pixel = 0; pixel < batch.pixels; ++pixel) {
        distances_[pixel] += residual(channel, pixel) * residual(channel, pixel);
      }
    }
  }

  [[nodiscard]] bool pixel_active(std::size_t pixel) const {
    return distances_[pixel] > batch_.margins.alpha;
  }
  [[nodiscard]] bool centres_active() const {
    return sizes_[0] > 0 && sizes_[1] > 0 && gap_ < batch_.margins.beta;
  }

  // Whether a hinge is this close to its corner, where the gradient jumps.
  [[nodiscard]] bool near_a_corner(double closeness) const {
    const auto near = [&](double distance) {
      return std::abs(distance - batch_.margins.alpha) < closeness;
    };
    return std::abs(gap_ - batch_.margins.beta) < closeness ||
           std::ranges::any_of(distances_, near);
  }

  [[nodiscard]] double loss() const {
    const PerClass hinges = class_means(
        [&](std::size_t pixel) { return std::max(distances_[pixel] - batch_.margins.alpha, 0.0); });
    return hinges[0] + hinges[1] + (centres_active() ? batch_.margins.beta - gap_ : 0);
  }

  // Of the mean loss over all samples, for one channel's pixels.
  void gradient(std::size_t channel, std::span<double> pixels) const {
    const auto direct = [&](std::size_t pixel) {
      return pixel_active(pixel) ? residual(channel, pixel) : 0;
    };
    PerClass through_mean = class_means(direct);
    if (centres_active()) {
      through_mean[0] -= separation(channel);
      through_mean[1] += separation(channel);
    }
    const double scale = 2 / static_cast<double>(batch_.total_samples);
    for (std::size_t pixel = 0; pixel < batch_.pixels; ++pixel) {
      pixels[pixel] =
          scale * (direct(pixel) - through_mean[class_of(pixel)]) / sizes_[class_of(pixel)];
    }
  }

 private:
  using PerClass = std::array<double, 2>;

  [[nodiscard]] std::size_t class_of(std::size_t pixel) const { return mask_[pixel] != 0 ? 1 : 0; }
  [[nodiscard]] double separation(std::size_t channel) const {
    return means_[channel][1] - means_[channel][0];
  }
  [[nodiscard]] double residual(std::size_t channel, std::size_t pixel) const {
    return features_[(channel * batch_.pixels) + pixel] - means_[channel][class_of(pixel)];
  }

  [[nodiscard]] PerClass class_means(auto value) const {
    PerClass sums{};
    for (std::size_t pixel = 0; pixel < batch_.pixels; ++pixel)
      sums[class_of(pixel)] += value(pixel);
    return {sums[0] / std::max(sizes_[0], 1.0), sums[1] / std::max(sizes_[1], 1.0)};
  }

  LossBatch<T> batch_;
  const T* features_;
  const std::uint8_t* mask_;
  PerClass sizes_{};
  std::vector<PerClass> means_;
  std::vector<double> distances_;
  double gap_ = 0;
};

}  // namespace streamlap::kernels
