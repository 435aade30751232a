#include "kernels/box_filter/reference.hpp"

#include <numeric>

#include <gmock/gmock.h>

#include "kernels/fdtd/reference.hpp"
#include "kernels/pixel_loss/inputs.hpp"
#include "kernels/pixel_loss/reference.hpp"
#include "kernels/vector_sum/reference.hpp"

namespace streamlap::kernels {
namespace {

TEST(SumReference, ComposesTheRounds) {
  std::uint32_t c = 4'000'000'000U + 500'000'000U;
  for (Rounds rounds; rounds.count < 3000; ++rounds.count) {
    ASSERT_EQ(SumReference(rounds)(4'000'000'000U, 500'000'000U), c);
    c = (c * rounds.multiplier) + rounds.addend;
  }
}

std::uint8_t window_mean(const BoxBand& band, std::int64_t x, std::int64_t y) {
  int sum = 0;
  int count = 0;
  for (std::int64_t row = y - band.radius; row <= y + band.radius; ++row) {
    for (std::int64_t column = x - band.radius; column <= x + band.radius; ++column, ++count) {
      sum += band.input[(std::clamp<std::int64_t>(row, 0, band.rows - 1) * band.width) +
                        std::clamp<std::int64_t>(column, 0, band.width - 1)];
    }
  }
  return static_cast<std::uint8_t>(sum / std::max(count, 1));
}

TEST(BoxReference, IsTheMeanOfTheClampedWindow) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const auto up_to = [&](std::uint64_t draw, std::uint64_t most) {
      return static_cast<int>(noise_bits(seed, draw) % most);
    };
    BoxBand band{.width = 1 + up_to(0, 20), .rows = 1 + up_to(1, 20), .radius = up_to(2, 8)};
    std::vector<std::uint8_t> input(band.width * band.rows);
    std::vector<std::uint8_t> output(input.size());
    for (std::size_t i = 0; i < input.size(); ++i)
      input[i] = static_cast<std::uint8_t>(up_to(3 + i, 256));
    band.input = input.data();
    band.output = output.data();
    box_reference(band);
    for (std::int64_t i = 0; i < std::ssize(output); ++i)
      ASSERT_EQ(output[i], window_mean(band, i % band.width, i / band.width));
  }
}

TEST(FdtdReference, ThePulseTravelsHalfACellAStepAndAWallInvertsIt) {
  constexpr std::size_t cells = 401;
  constexpr std::size_t steps = 700;
  std::vector<double> fields(2 * cells);
  std::vector<double> source(steps);
  std::vector<double> snapshots(steps * cells);
  for (std::size_t step = 0; step < steps; ++step) source[step] = gaussian_source(step);
  fdtd_reference({cells, steps, fields.data(), source.data(), snapshots.data()});

  const auto expect_peak = [&](std::size_t steps_travelled, double from_centre, double height) {
    const auto right_half =
        std::span(snapshots).subspan(((steps_travelled + 40) * cells) + 200, 201);
    const auto peak =
        std::ranges::max_element(right_half, {}, [](double value) { return std::abs(value); });
    EXPECT_NEAR(static_cast<double>(peak - right_half.begin()), from_centre, 1.5);
    EXPECT_NEAR(*peak, height, 0.05);
  };
  expect_peak(100, 50, 1);
  expect_peak(300, 150, 1);
  expect_peak(560, 120, -1);
}

struct Batch {
  std::vector<double> features;
  std::vector<std::uint8_t> mask;
  LossBatch<double> view;

  explicit Batch(const LossInputs& inputs)
      : features(inputs.samples * inputs.sample_elements()),
        mask(inputs.samples * inputs.pixels()),
        view{inputs.samples,  inputs.channels, inputs.pixels(), inputs.samples, {},
             features.data(), mask.data()} {
    for (std::size_t sample = 0; sample < inputs.samples; ++sample)
      generate_sample(inputs, sample, features.data(), mask.data());
  }
};

TEST(LossReference, MatchesAnExampleWorkedByHand) {
  Batch batch({1, 1, 1, 4});
  std::ranges::copy(std::array{-2.0, 2.0, 0.5, 1.5}, batch.features.begin());
  std::ranges::copy(std::array{0, 0, 1, 1}, batch.mask.begin());
  // Negatives: 4 - 1 each. Positives: inside the margin. Centres: 2 - 1.
  EXPECT_DOUBLE_EQ(LossReference(batch.view, 0).loss(), 3 + 0 + 1);
  std::ranges::fill(batch.mask, 1);
  // One class, with mean 0.5, and no centre term.
  EXPECT_DOUBLE_EQ(LossReference(batch.view, 0).loss(), (5.25 + 1.25) / 4);
}

TEST(LossReference, TheGradientMatchesFiniteDifferences) {
  constexpr double nudge = 1e-6;
  for (const double positive_share : {0.0, 0.4, 1.0}) {
    Batch batch({2, 3, 5, 7, positive_share});
    std::vector<double> gradient(batch.view.pixels);
    for (std::size_t index = 0; index < batch.features.size(); ++index) {
      const std::size_t row = index / batch.view.pixels;
      const auto mean_loss_at = [&, original = batch.features[index]](double shift) {
        batch.features[index] = original + shift;
        return LossReference(batch.view, row / 3).loss() / 2;
      };
      const double slope = (mean_loss_at(nudge) - mean_loss_at(-nudge)) / (2 * nudge);
      mean_loss_at(0);
      LossReference(batch.view, row / 3).gradient(row % 3, gradient);
      ASSERT_NEAR(gradient[index % batch.view.pixels], slope, 1e-8) << index;
    }
  }
}

TEST(LossInputs, LeaveEachHingeActiveInSomePlacesOnly) {
  const Batch batch({2, 16, 32, 32});
  const LossReference first(batch.view, 0);
  EXPECT_TRUE(first.centres_active());
  EXPECT_FALSE(LossReference(batch.view, 1).centres_active());
  int active = 0;
  for (std::size_t pixel = 0; pixel < 1024; ++pixel) active += first.pixel_active(pixel) ? 1 : 0;
  EXPECT_NEAR(active, 512, 100);
}

}  // namespace
}  // namespace streamlap::kernels
