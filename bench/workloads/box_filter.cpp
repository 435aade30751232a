#include "bench/workloads/box_filter.hpp"

#include <algorithm>

#include "kernels/box_filter/reference.hpp"
#include "kernels/noise.hpp"
#include "streamlap/detail/support/host.hpp"
#include "streamlap/detail/support/parallel.hpp"

namespace streamlap::bench {

using Pixel = std::uint8_t;

Shape BoxFilter::shape() const {
  return {.items = image_.height,
          .arrays = {{"image", Role::in, image_.width, static_cast<std::size_t>(radius_)},
                     {"filtered", Role::out, image_.width}},
          .replayable = true};
}

kernels::BoxBand BoxFilter::band(const Pixel* input, Pixel* output, std::size_t first_row,
                                 std::size_t rows) const {
  const auto within_radius = [&](std::size_t count) {
    return std::min<std::int64_t>(radius_, static_cast<std::int64_t>(count));
  };
  return {.input = input,
          .output = output,
          .width = static_cast<std::int64_t>(image_.width),
          .rows = static_cast<std::int64_t>(rows),
          .rows_above = within_radius(first_row),
          .rows_below = within_radius(image_.height - first_row - rows),
          .radius = radius_};
}

void BoxFilter::launch(const Chunk& chunk, cudaStream_t stream) const {
  variant_.launch(band(chunk.array<Pixel>(0), chunk.array<Pixel>(1), chunk.offset, chunk.count),
                  stream);
}

// Noise on a ramp: a wide window's mean of plain noise is the same almost everywhere.
void BoxFilter::fill(const HostArrays& inputs) const {
  const auto pixels = inputs[0].as<Pixel>();
  in_parallel(pixels.size(), [&](std::size_t begin, std::size_t end) {
    for (std::size_t index = begin; index < end; ++index) {
      const std::size_t ramp = ((index / image_.width) + (index % image_.width)) / 4;
      pixels[index] = static_cast<Pixel>(ramp + (kernels::noise_bits(0, index) % 128));
    }
  });
}

void BoxFilter::verify(const HostArrays& inputs, const HostArrays& results) const {
  if (!expected_) {
    constexpr std::size_t least_rows = 64;
    require_host_memory(inputs[0].bytes());
    expected_ = std::make_unique_for_overwrite<Pixel[]>(inputs[0].bytes());
    in_parallel(
        image_.height,
        [&](std::size_t begin, std::size_t end) {
          const std::size_t first = begin * image_.width;
          kernels::box_reference(
              band(&inputs[0].as<Pixel>()[first], &expected_[first], begin, end - begin));
        },
        least_rows);
  }
  expect_values("filtered", results[1].as<const Pixel>(),
                [expected = expected_.get()](std::size_t index) { return expected[index]; });
}

}  // namespace streamlap::bench
