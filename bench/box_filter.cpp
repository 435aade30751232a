#include "bench/workloads/box_filter.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "streamlap/errors.hpp"

namespace streamlap::bench {
namespace {

using kernels::default_box_radius;

constexpr Image full_image{16384, 16384};
constexpr std::array tuned_radii{1, 7, 15, 50};
// Its rows begin at every alignment.
constexpr Image odd_image{16383, 16384};
constexpr std::array odd_image_radii{1, 15};
constexpr Image sweep_image{1024, 1024};
// At 100 the tile is past 48 KiB, and at 256 past any card's shared memory.
constexpr std::array swept_radii{1, 2, 5, 16, 32, 100, 256};

ProblemSpec problem(BoxVariant variant, Image image, int radius) {
  return {.workload = "box_filter",
          .variant = variant.name,
          .size = image.width * image.height,
          .axes = {fmt::format("shape:{}x{}", image.height, image.width),
                   fmt::format("radius:{}", radius)},
          .make = [=] { return std::make_unique<BoxFilter>(variant, image, radius); }};
}

// Those that `--sizes` and `--shape` name, each once. A size gives the nearest image to a square
// that is no larger.
std::vector<Image> chosen_images(const Options& options) {
  std::vector<Image> chosen;
  const auto add = [&](Image image) {
    if (std::ranges::find(chosen, image) == chosen.end()) chosen.push_back(image);
  };
  for (const std::size_t size : options.sizes) {
    const auto width = static_cast<std::size_t>(std::sqrt(size));
    add({width, size / width});
  }
  for (const auto& shape : options.shapes_of_rank(2)) add({shape[1], shape[0]});
  return chosen;
}

// The whole ladder exists only for the radius that some of its kernels are compiled for.
void add_radius(Suite& suite, Image image, int radius) {
  if (radius > kernels::largest_box_radius) {
    throw UsageError(fmt::format("--radius: {} is past the box filter's limit of {}", radius,
                                 kernels::largest_box_radius));
  }
  const bool is_default = radius == default_box_radius;
  suite.add_pipelines(problem(is_default ? box_fastest : box_fastest_at_any_radius, image, radius),
                      Coverage::brief_and_auto);
  if (is_default) {
    for (const BoxVariant variant : box_variants) suite.add_kernel(problem(variant, image, radius));
  } else {
    suite.add_kernel(problem(box_any_radius, image, radius));
    suite.add_kernel(problem(box_fastest_at_any_radius, image, radius));
  }
}

}  // namespace

void add_box_filter(Suite& suite) {
  const std::vector<int>& radii = suite.options().radii;
  const std::vector<Image> chosen = chosen_images(suite.options());
  const auto add_kernels = [&](BoxVariant variant, Image image, const auto& own_radii) {
    for (const int radius : own_radii) {
      const bool in_ladder = radius == default_box_radius && !chosen.empty();
      if (radii.empty() && !in_ladder) suite.add_kernel(problem(variant, image, radius));
    }
  };
  for (const Image image : chosen.empty() ? std::vector{full_image} : chosen) {
    for (const int radius : radii.empty() ? std::vector{default_box_radius} : radii)
      add_radius(suite, image, radius);
    add_kernels(box_fastest_at_any_radius, image, tuned_radii);
  }
  if (chosen.empty()) add_kernels(box_fastest_at_any_radius, odd_image, odd_image_radii);
  for (const Image image : chosen.empty() ? std::vector{sweep_image} : chosen)
    add_kernels(box_any_radius, image, swept_radii);
}

}  // namespace streamlap::bench
