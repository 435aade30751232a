#include "kernels/launch.cuh"
#include "kernels/pixel_loss/pixel_loss.hpp"
#include "streamlap/cuda.hpp"

// The layer as it is first written: a sample at a time, a kernel for each line of the formula, and
// global atomics. Sums are in double, since their order is arbitrary.
namespace streamlap::kernels {
namespace {

constexpr std::size_t threads = 256;

template <class T>
struct Sample {
  const T* features;
  const std::uint8_t* mask;
  std::size_t channels;
  std::size_t pixels;
  double* pixel_terms;
  double* means;  // the negative class's, then the positive's
  double* distances;
  double positives = 0;

  __device__ bool positive(std::size_t pixel) const { return mask[pixel] != 0; }
  __device__ double class_size(bool is_positive) const {
    return is_positive ? positives : static_cast<double>(pixels) - positives;
  }
  __device__ double& mean(bool is_positive, std::size_t channel) const {
    return means[(is_positive ? channels : 0) + channel];
  }
};

__global__ void count_positives(const std::uint8_t* mask, std::size_t pixels, double* count) {
  const int in_block =
      __syncthreads_count(grid_thread_rank() < pixels ? mask[grid_thread_rank()] : 0);
  if (threadIdx.x == 0) atomicAdd(count, in_block);
}

template <class T>
__global__ void add_class_sums(Sample<T> sample) {
  const std::size_t index = grid_thread_rank();
  if (index >= sample.channels * sample.pixels) return;
  atomicAdd(&sample.mean(sample.positive(index % sample.pixels), index / sample.pixels),
            sample.features[index]);
}

template <class T>
__global__ void divide_into_means(Sample<T> sample) {
  if (grid_thread_rank() >= 2 * sample.channels) return;
  sample.means[grid_thread_rank()] /=
      max(sample.class_size(grid_thread_rank() >= sample.channels), 1.0);
}

template <class T>
__global__ void find_distances(Sample<T> sample) {
  const std::size_t pixel = grid_thread_rank();
  if (pixel >= sample.pixels) return;
  double distance = 0;
  for (std::size_t channel = 0; channel < sample.channels; ++channel) {
    const double residual = sample.features[(channel * sample.pixels) + pixel] -
                            sample.mean(sample.positive(pixel), channel);
    distance += residual * residual;
  }
  sample.distances[pixel] = distance;
}

template <class T>
__global__ void add_pixel_hinges(Sample<T> sample, double alpha) {
  const std::size_t pixel = grid_thread_rank();
  if (pixel >= sample.pixels || sample.distances[pixel] <= alpha) return;
  atomicAdd(sample.pixel_terms,
            (sample.distances[pixel] - alpha) / sample.class_size(sample.positive(pixel)));
}

template <class T>
__global__ void add_centre_hinge(Sample<T> sample, double beta, T* loss) {
  double gap = 0;
  for (std::size_t channel = 0; channel < sample.channels; ++channel) {
    const double difference = sample.mean(true, channel) - sample.mean(false, channel);
    gap += difference * difference;
  }
  const bool both_classes = sample.class_size(true) > 0 && sample.class_size(false) > 0;
  *loss = static_cast<T>(*sample.pixel_terms + (both_classes ? max(beta - gap, 0.0) : 0));
}

}  // namespace

std::size_t stepwise_scratch_bytes(std::size_t channels, std::size_t pixels) {
  return (2 + (2 * channels) + pixels) * sizeof(double);
}

template <class T>
void loss_stepwise(const LossBatch<T>& batch, std::byte* scratch, cudaStream_t stream) {
  const auto launch = [&](auto* kernel, std::size_t count, auto... arguments) {
    kernel<<<blocks_for(cuda::ceil_div(count, threads)), count == 1 ? 1 : threads, 0, stream>>>(
        arguments...);
    check_launch("stepwise_loss");
  };
  auto* count = reinterpret_cast<double*>(scratch);
  for (std::size_t index = 0; index < batch.samples; ++index) {
    Sample<T> sample{.features = batch.features + (index * batch.channels * batch.pixels),
                     .mask = batch.mask + (index * batch.pixels),
                     .channels = batch.channels,
                     .pixels = batch.pixels,
                     .pixel_terms = count + 1,
                     .means = count + 2,
                     .distances = count + 2 + (2 * batch.channels)};
    fill_async(scratch, 0, stepwise_scratch_bytes(batch.channels, 0), stream);
    launch(count_positives, batch.pixels, sample.mask, batch.pixels, count);
    copy_async(&sample.positives, count, sizeof(double), cudaMemcpyDeviceToHost, stream);
    synchronize_stream(stream);

    launch(add_class_sums<T>, batch.channels * batch.pixels, sample);
    launch(divide_into_means<T>, 2 * batch.channels, sample);
    launch(find_distances<T>, batch.pixels, sample);
    launch(add_pixel_hinges<T>, batch.pixels, sample, batch.margins.alpha);
    launch(add_centre_hinge<T>, 1, sample, batch.margins.beta, batch.losses + index);
  }
}

template void loss_stepwise(const LossBatch<float>&, std::byte*, cudaStream_t);
template void loss_stepwise(const LossBatch<double>&, std::byte*, cudaStream_t);

}  // namespace streamlap::kernels
