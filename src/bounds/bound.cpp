#include "streamlap/detail/bounds/bound.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "streamlap/detail/cuda/kernels.hpp"
#include "streamlap/detail/cuda/nvtx.hpp"

namespace streamlap {
namespace {

using enum LinkFloor::Direction;

// A direction shorter than this share of the bound will not come to decide it.
constexpr double contending_share = 0.7;
// One sample of this length is hardly moved by a stray delay.
constexpr Microseconds steady_length = std::chrono::milliseconds(2);

// Thousands of short iterations need no more than hundreds of samples.
constexpr std::size_t calls_all_sampled = 32;
constexpr std::size_t later_stride = 8;
constexpr std::size_t enough_samples = 3;

// Delays only add time, so of two middle samples the lower is the truer.
Microseconds lower_median(std::vector<Microseconds> samples) {
  std::ranges::sort(samples);
  return samples[(samples.size() - 1) / 2];
}

}  // namespace

Bound::Bound(const LinkFloor& floor, Microseconds kernels, std::shared_ptr<Readings> readings)
    : floor_(&floor), kernels_(kernels), readings_(std::move(readings)) {
  if (!readings_->ways.empty()) return;
  // Loading a kernel behind the gate could deadlock.
  kernel_copy(nullptr, nullptr, 0, stream_.get());
  for (const bool upload : {true, false})
    move_by_kernel({.count = 1, .upload = upload}, stream_.get());
  stream_.synchronize();
  std::vector<Way> ways;
  for (const auto direction : {h2d, d2h}) {
    if (floor.copies(direction).empty()) continue;
    for (const Means means : {Means::engine, Means::wide_kernel, Means::mover}) {
      Way& way = ways.emplace_back(Way{direction, means});
      way.time = time_of(way);
      if (way.time < steady_length) way.time = std::min({way.time, time_of(way), time_of(way)});
      way.samples = {way.time};
    }
  }
  readings_->ways = std::move(ways);
}

void Bound::sample() {
  ++calls_;
  if (calls_ > calls_all_sampled && calls_ % later_stride != 0) return;
  std::vector<Way>& ways = readings_->ways;
  for (std::size_t tried = 0; tried < ways.size(); ++tried) {
    Way& way = ways.at(readings_->turn++ % ways.size());
    if (best_of(way.direction) < contending_share * longest()) continue;
    way.samples.push_back(time_of(way));
    ++way.new_samples;
    return;
  }
}

Microseconds Bound::take() {
  calls_ = 0;
  for (Way& way : readings_->ways) {
    // One or two samples may all have met a slow moment of PCIe.
    const std::size_t wanted = std::max(std::exchange(way.new_samples, 0), enough_samples);
    const auto kept = static_cast<std::ptrdiff_t>(std::min(wanted, way.samples.size()));
    way.samples.erase(way.samples.begin(), way.samples.end() - kept);
    way.time = lower_median(way.samples);
  }
  return longest();
}

Microseconds Bound::time_of(const Way& way) {
  const NvtxRange range("bound");
  return gate_.time(stream_.get(), [&] {
    for (const auto& [to, from, bytes] : floor_->copies(way.direction)) {
      if (way.means == Means::wide_kernel) {
        kernel_copy(to, from, bytes, stream_.get());
      } else if (way.means == Means::mover) {
        const Move move{static_cast<std::byte*>(to), static_cast<const std::byte*>(from), bytes};
        move_by_kernel({.parts = {move}, .count = 1, .upload = way.direction == h2d},
                       stream_.get());
      } else {
        copy_async(to, from, bytes, cudaMemcpyDefault, stream_.get());
      }
    }
  });
}

Microseconds Bound::best_of(LinkFloor::Direction direction) const {
  std::optional<Microseconds> best;
  for (const Way& way : readings_->ways) {
    if (way.direction == direction) best = std::min(way.time, best.value_or(way.time));
  }
  return best.value_or(Microseconds::zero());
}

Microseconds Bound::longest() const { return std::max({best_of(h2d), best_of(d2h), kernels_}); }

}  // namespace streamlap
