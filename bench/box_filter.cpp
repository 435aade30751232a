#include "bench/workloads/box_filter.hpp"

#include <cmath>

#include <fmt/format.h>

#include "bench/families.hpp"
#include "streamlap/units.hpp"

namespace streamlap::bench {
namespace {

constexpr std::size_t full_size = 256 * mebi;
constexpr std::size_t sweep_size = mebi;
// At 100 the tile is past 48 KiB, and at 256 past any card's shared memory.
constexpr std::array swept_radii{1, 2, 5, 16, 32, 100, 256};

// The nearest image to a square that is no larger.
ProblemSpec problem(BoxVariant variant, std::size_t size,
                    int radius = kernels::default_box_radius) {
  const auto width = static_cast<std::size_t>(std::sqrt(size));
  const Image image{width, size / width};
  return {.workload = "box_filter",
          .variant = variant.name,
          .size = image.width * image.height,
          .axes = {fmt::format("shape:{}x{}", image.height, image.width),
                   fmt::format("radius:{}", radius)},
          .make = [=] { return std::make_unique<BoxFilter>(variant, image, radius); }};
}

}  // namespace

void add_box_filter(Suite& suite) {
  for (const std::size_t size : suite.sizes_or({full_size})) {
    suite.add_pipelines(problem(box_fastest, size), Coverage::brief_and_auto);
    for (const BoxVariant variant : box_variants) suite.add_kernel(problem(variant, size));
  }
  for (const std::size_t size : suite.sizes_or({sweep_size})) {
    for (const int radius : swept_radii) suite.add_kernel(problem(box_any_radius, size, radius));
  }
}

}  // namespace streamlap::bench
