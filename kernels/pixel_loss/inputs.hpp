#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/noise.hpp"
#include "kernels/pixel_loss/reference.hpp"

namespace streamlap::kernels {

struct LossInputs {
  std::size_t samples = 1;
  std::size_t channels = 1;
  std::size_t height = 1;
  std::size_t width = 1;
  double positive_share = 0.4;
  double common_offset = 0;

  bool operator==(const LossInputs&) const = default;
  [[nodiscard]] std::size_t pixels() const { return height * width; }
  [[nodiscard]] std::size_t sample_elements() const { return channels * pixels(); }
};

// Half the pixels lie well outside their margin and half well inside, and every other sample has
// its centres too close.
template <class T>
void draw_sample(const LossInputs& inputs, std::size_t sample, int attempt, T* all_features,
                 std::uint8_t* all_masks) {
  enum Seed : std::uint8_t { classes = 1, spreads, centres, scatter };
  const LossMargins margins;
  const auto each_channel = [&](double squared_length) {
    return std::sqrt(squared_length / static_cast<double>(inputs.channels));
  };
  const double half_gap = each_channel((sample % 2 == 0 ? 0.5 : 2) * margins.beta) / 2;

  const std::size_t first_pixel = sample * inputs.pixels();
  std::uint8_t* mask = all_masks + first_pixel;
  std::vector<double> spread(inputs.pixels());
  for (std::size_t pixel = 0; pixel < inputs.pixels(); ++pixel) {
    mask[pixel] = (noise(classes, first_pixel + pixel) + 1) / 2 < inputs.positive_share ? 1 : 0;
    spread[pixel] =
        each_channel((noise(spreads, first_pixel + pixel) < 0 ? 0.4 : 2.5) * margins.alpha);
  }
  for (std::size_t row = sample * inputs.channels; row < (sample + 1) * inputs.channels; ++row) {
    const double centre = inputs.common_offset + noise(centres, row);
    for (std::size_t pixel = 0; pixel < inputs.pixels(); ++pixel) {
      const std::size_t index = (row * inputs.pixels()) + pixel;
      const double draw = noise(scatter + attempt, index);
      const double residual = spread[pixel] * (std::copysign(0.8, draw) + (0.4 * draw));
      all_features[index] =
          static_cast<T>(centre + (half_gap * ((2 * mask[pixel]) - 1)) + residual);
    }
  }
}

// No pixel lies near a hinge's corner, where float and double could disagree. The means of a few
// pixels stray far enough to put one there, so such a sample is checked, and drawn again.
template <class T>
void generate_sample(const LossInputs& inputs, std::size_t sample, T* all_features,
                     std::uint8_t* all_masks) {
  constexpr std::size_t few_pixels = 1024;
  constexpr int max_attempts = 8;
  const LossBatch<T> batch{.channels = inputs.channels,
                           .pixels = inputs.pixels(),
                           .features = all_features,
                           .mask = all_masks};
  for (int attempt = 0; attempt < max_attempts; ++attempt) {
    draw_sample(inputs, sample, attempt, all_features, all_masks);
    if (inputs.pixels() >= few_pixels || !LossReference(batch, sample).near_a_corner(1e-4)) return;
  }
}

}  // namespace streamlap::kernels
