#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/noise.hpp"
#include "kernels/pixel_loss/batch.hpp"

namespace streamlap::kernels {

struct LossInputs {
  std::size_t samples = 1;
  std::size_t channels = 1;
  std::size_t height = 1;
  std::size_t width = 1;
  double positive_share = 0.4;
  double common_offset = 0;

  [[nodiscard]] std::size_t pixels() const { return height * width; }
  [[nodiscard]] std::size_t sample_elements() const { return channels * pixels(); }
};

// Half the pixels lie well outside their margin and half well inside, and every other sample has
// its centres too close. None lies near a hinge's corner, where float and double could disagree.
template <class T>
void generate_sample(const LossInputs& inputs, std::size_t sample, T* all_features,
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
      const double draw = noise(scatter, index);
      const double residual = spread[pixel] * (std::copysign(0.8, draw) + (0.4 * draw));
      all_features[index] =
          static_cast<T>(centre + (half_gap * ((2 * mask[pixel]) - 1)) + residual);
    }
  }
}

}  // namespace streamlap::kernels
