#pragma once

#include <memory_resource>

#include <cuda/std/functional>
#include <thrust/copy.h>
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/discard_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/reduce.h>

#include "kernels/pixel_loss/pixel_loss.hpp"

// The loss as two keyed reductions: by channel for the class sums, then by sample. Each type has
// a source of its own, since these are the slowest of the whole build to compile.
namespace streamlap::kernels {
namespace by_thrust {

struct ClassSums {
  double negative;
  double positive;
  double positives;

  __host__ __device__ ClassSums operator+(const ClassSums& other) const {
    return {negative + other.negative, positive + other.positive, positives + other.positives};
  }
};

struct RunOf {
  std::size_t length;
  __host__ __device__ std::size_t operator()(std::size_t index) const { return index / length; }
};

template <class T>
struct SplitByClass {
  LossBatch<T> batch;

  __host__ __device__ ClassSums operator()(std::size_t index) const {
    const std::size_t sample = index / batch.pixels / batch.channels;
    const double value = batch.features[index];
    const bool positive = batch.mask[(sample * batch.pixels) + (index % batch.pixels)] != 0;
    return positive ? ClassSums{0, value, 1} : ClassSums{value, 0, 0};
  }
};

// A sample's first pixel also carries its centre hinge.
template <class T>
struct PixelTerm {
  LossBatch<T> batch;
  const ClassSums* all_sums;

  __host__ __device__ double operator()(std::size_t index) const {
    const std::size_t first_row = index / batch.pixels * batch.channels;
    const std::size_t pixel = index % batch.pixels;
    const ClassSums* sums = all_sums + first_row;
    const double positives = sums->positives;
    const double negatives = static_cast<double>(batch.pixels) - positives;
    const bool positive = batch.mask[index] != 0;
    const bool with_centres = pixel == 0 && positives > 0 && negatives > 0;
    const double weight = 1 / (positive ? positives : negatives);

    double distance = 0;
    double gap = 0;
    for (std::size_t channel = 0; channel < batch.channels; ++channel) {
      const ClassSums& sum = sums[channel];
      const double residual = batch.features[((first_row + channel) * batch.pixels) + pixel] -
                              (weight * (positive ? sum.positive : sum.negative));
      distance += residual * residual;
      if (!with_centres) continue;
      const double difference = (sum.positive / positives) - (sum.negative / negatives);
      gap += difference * difference;
    }
    return (distance <= batch.margins.alpha ? 0 : weight * (distance - batch.margins.alpha)) +
           (with_centres && gap < batch.margins.beta ? batch.margins.beta - gap : 0);
  }
};

}  // namespace by_thrust

template <class T>
void loss_thrust(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream) {
  using namespace by_thrust;
  // Left to itself Thrust calls cudaMalloc, whose time differs from one process to the next.
  std::pmr::monotonic_buffer_resource memory(
      scratch,
      thrust_scratch_bytes_a_batch +
          (batch.samples * thrust_scratch_bytes_a_sample(batch.channels, batch.pixels)),
      std::pmr::null_memory_resource());
  std::pmr::polymorphic_allocator<char> allocator(&memory);
  const auto policy = thrust::cuda::par(allocator).on(stream);
  const auto sum_runs_of_pixels = [&](std::size_t runs, auto term) {
    using Total = decltype(term(0));
    auto* totals = allocator.allocate_object<Total>(runs);
    const thrust::counting_iterator<std::size_t> index(0);
    const auto keys = thrust::make_transform_iterator(index, RunOf{batch.pixels});
    thrust::reduce_by_key(
        policy, keys, keys + (runs * batch.pixels), thrust::make_transform_iterator(index, term),
        thrust::make_discard_iterator(), totals, cuda::std::equal_to<>{}, cuda::std::plus<Total>{});
    return totals;
  };
  const auto* sums = sum_runs_of_pixels(batch.samples * batch.channels, SplitByClass<T>{batch});
  const double* losses = sum_runs_of_pixels(batch.samples, PixelTerm<T>{batch, sums});
  thrust::copy_n(policy, losses, batch.samples, batch.losses);
}

}  // namespace streamlap::kernels
